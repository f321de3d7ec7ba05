#include "sandbox-adapters/credentials.hpp"

#include "base/text.hpp"

namespace keyweir {
namespace {

using WordList = std::initializer_list<std::string_view>;

constexpr std::size_t shortest_token = 16;

// clang-format off
const WordList credential_endings{
    "/.ssh", "/.gnupg", "/.aws", "/.azure", "/.kube", "/.password-store", "/.netrc", "/_netrc", "/.pypirc",
    "/.git-credentials", "/.pgpass", "/.my.cnf", "/.vault-token", "/.s3cfg", "/.boto", "/.dockercfg",
    "/.dev.vars", "/.terraformrc", "/credentials.tfrc.json", "/application_default_credentials.json",
    "/id_rsa", "/id_dsa", "/id_ecdsa", "/id_ed25519", "/.docker/config.json", "/containers/auth.json",
    "/.config/gh", "/.config/glab-cli", "/.config/gcloud", "/.config/op", "/.config/keyweir", "/git/credentials",
    "/state/keyweir", "/.local/share/keyrings", "/share/kwalletd", "/library/keychains", "/.cargo/credentials",
    "/.cargo/credentials.toml", "/.gem/credentials", "/.m2/settings.xml", "/composer/auth.json",
    "/.composer/auth.json", "/huggingface/token", "/huggingface/stored_tokens", "/.claude/.credentials.json",
    "/.claude.json", "/.codex/auth.json", "/.gemini/oauth_creds.json", "/config/master.key"};

const WordList token_prefixes{"sk-", "sk_live_", "rk_live_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_",
                              "glpat-", "xoxb-", "xoxp-", "xapp-", "AKIA", "ASIA", "AIza", "ya29.", "hf_", "npm_",
                              "pypi-", "hvs.", "ops_", "eyJ"};
// clang-format on

bool mentions(std::string_view text, WordList words) {
  const std::string lower = to_lower(text);
  return std::any_of(words.begin(), words.end(),
                     [&](std::string_view word) { return contains(lower, word); });
}

bool has_token_prefix(std::string_view value) {
  return std::any_of(token_prefixes.begin(), token_prefixes.end(),
                     [&](std::string_view prefix) { return value.starts_with(prefix); });
}

bool names_token(std::string_view key) {
  const std::string name = to_lower(key.substr(0, key.find_last_not_of(" \t\"'") + 1));
  return !name.ends_with(":registry") &&
         (name.ends_with(".key") || mentions(name, {"token", "password", "secret", "_auth", "npmauth",
                                                    "extraheader", "apikey", "api_key"}));
}

bool sets_token(std::string_view line) {
  const std::size_t sign = std::min({line.find('='), line.find(": "), line.find(" \"")});
  return sign != std::string_view::npos && names_token(line.substr(0, sign)) &&
         !contains(line.substr(sign), "${");
}

std::size_t next_sign(std::string_view text) {
  std::size_t at = text.find_first_of("=:");
  while (at < text.size() && text[at] == ':' && !text.substr(at).starts_with(": "))
    at = text.find_first_of("=:", at + 1);
  return at;
}

// Such as those in a table or a command on one line. The rest stays, as it may name a private registry.
std::string without_inner_tokens(std::string_view line) {
  std::string clean;
  for (std::size_t sign = 0; (sign = next_sign(line)) != std::string_view::npos;) {
    const std::string_view before = trim(line.substr(0, sign));
    const bool is_named = names_token(before.substr(before.find_last_of(" \t,{") + 1));
    std::size_t start = std::min(line.find_first_not_of(" \t", sign + 1), line.size());
    const bool is_quoted = start < line.size() && (line[start] == '"' || line[start] == '\'');
    const std::string_view ends = is_quoted ? line.substr(start++, 1) : " \t\r,;&}\\\"'";
    clean += line.substr(0, start);
    line.remove_prefix(start);
    if (line.starts_with('$') || (!is_named && !has_token_prefix(line))) continue;
    const std::size_t size = std::min(line.find_first_of(ends), line.size());
    if (is_named || size >= shortest_token) line.remove_prefix(size);
  }
  return clean += line;
}

// Of a line that begins with `[section]` or `[section "name"]`, which a setting may follow.
std::size_t section_size(std::string_view line) {
  if (!trim(line).starts_with('[')) return 0;
  const std::size_t end = line.find(']', line.find('"') < line.find(']') ? line.find("\"]") : 0);
  return end == std::string_view::npos ? line.size() : end + 1;
}

}  // namespace

bool is_dotenv_name(std::string_view name) {
  const std::string lower = to_lower(name);
  return (lower.ends_with(".env") || lower.starts_with(".env.") || lower == ".envrc") &&
         !mentions(lower, {"example", "sample", "template", ".dist"}) && lower != "go.env";
}

bool is_credential_path(std::string_view path) {
  return std::any_of(credential_endings.begin(), credential_endings.end(), [&](std::string_view ending) {
    return path.size() >= ending.size() && to_lower(path.back()) == ending.back() &&
           iequals(path.substr(path.size() - ending.size()), ending);
  });
}

bool may_hold_credentials(std::string_view name) {
  return is_among(name, WordList{".npmrc", "npmrc", ".yarnrc", ".yarnrc.yml", "pip.conf", "bunfig.toml",
                                 "uv.toml", ".gitconfig", "gitconfig", "gradle.properties"});
}

std::string without_logins(std::string_view text) {
  std::string clean;
  for (std::size_t at = 0; (at = text.find("://")) != std::string_view::npos;) {
    clean += text.substr(0, at + 3);
    text.remove_prefix(at + 3);
    const std::string scheme = to_lower(std::string_view(clean).substr(clean.size() - std::min(at + 3, 8UL)));
    const std::size_t sign = text.substr(0, text.find_first_of("/ \t\r\n\"")).rfind('@');
    if (sign != std::string_view::npos && (scheme.ends_with("http://") || scheme == "https://"))
      text.remove_prefix(sign + 1);
  }
  return clean += text;
}

std::string without_credentials(std::string_view text) {
  std::string clean;
  for (const std::string_view line : split(text, "\n")) {
    const std::size_t section = section_size(line);
    clean += without_logins(line.substr(0, section));
    const std::string_view setting = line.substr(section);
    if (!sets_token(setting)) clean += without_inner_tokens(without_logins(setting));
    clean += '\n';
  }
  clean.pop_back();
  return clean;
}

bool looks_like_token(std::string_view variable, std::string_view value) {
  if (without_logins(value) != value || contains(value, "PRIVATE KEY-----")) return true;
  if (value.size() < shortest_token || value.starts_with('/') || contains(value, " ")) return false;
  return has_token_prefix(value) ||
         mentions(variable, {"token", "secret", "password", "passwd", "_key", "apikey", "credential"});
}

}  // namespace keyweir
