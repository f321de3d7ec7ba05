#include "base/net/database_url.hpp"
#include "base/text/decoded_text.hpp"
#include "base/text/text.hpp"
#include "sandbox-adapters/detection/credentials.hpp"
#include "sandbox-adapters/settings/git_config.hpp"
#include "sandbox-adapters/settings/harmless.hpp"
#include "sandbox-adapters/settings/tree.hpp"

namespace keyweir {
namespace {

using KeptValue = std::optional<boost::json::value>;

std::string harmless_variable(const std::string& name, std::string_view value,
                              const SettingsContext& context) {
  if (const auto found = context.placeholders.find(name); found != context.placeholders.end())
    return found->second;
  if (context.passed.contains(name)) return std::string(value);
  return database_url_in_box(harmless_value(name, value).value_or(std::string(withheld_value)),
                             context.placeholders);
}

// A registry's setting may list several, and Go's has words among them.
std::optional<std::string> harmless_urls(std::string_view text) {
  // A password may hold the signs that part a list.
  const bool is_one = text.find("://") == text.rfind("://") && contains(text, "@") && !contains(text, "\n") &&
                      text.find_first_of(" ,|") < text.rfind('@');
  if (auto url = is_one ? harmless_url(text) : std::nullopt) return url;
  std::string kept;
  for (const std::string_view item : split(text, " \n,|")) {
    const auto url = harmless_value("", item);
    if (!url || (contains(item, "@") && !contains(item, "://"))) return std::nullopt;
    if (item.data() != text.data()) kept += *(item.data() - 1);
    kept += *url;
  }
  return kept;
}

// A key can be a URL with a log-in, or a stray line of a secret.
bool is_harmless_key(std::string_view key, bool is_in_lines) {
  if (is_in_lines && percent_encode(key, "@:/[]") != key) return false;
  if (!key.starts_with("//")) return harmless_text(key) == key;
  const std::size_t end = std::min(key.rfind("/:"), key.size());
  const std::string url = "https:" + std::string(key.substr(0, end));
  const std::string_view name = key.substr(std::min(end + 2, key.size()));
  // With `:` typed for `=`, a token becomes a part of the name.
  return harmless_url(url) == url && !contains(name, ":") && harmless_text(name) == name;
}

class SettingsFilter {
 public:
  SettingsFilter(SettingsFormat format, const SettingsContext& context)
      : rules_(rules_for(format)),
        context_(context),
        has_lines_(is_line_format(format)),
        has_only_variables_(format == SettingsFormat::gradle_properties) {}

  SettingsTree table(const SettingsTree& users, bool is_text) {
    SettingsTree kept;
    for (const auto& member : users) {
      std::string_view key = member.key();
      if (key.ends_with("[]")) key.remove_suffix(2);
      path_.emplace_back(key);
      if (is_harmless_key(key, has_lines_) && !is_listed(path_, rules_.never)) {
        if (auto value = keep(member.value(), is_text || is_listed(path_, rules_.texts)))
          kept[member.key()] = *std::move(value);
      }
      path_.pop_back();
    }
    return kept;
  }

 private:
  bool leads_to_rule() const {
    return leads_to_listed(path_, rules_.variables) || leads_to_listed(path_, rules_.urls) ||
           leads_to_listed(path_, rules_.names) || leads_to_listed(path_, rules_.texts);
  }

  KeptValue keep(const boost::json::value& value, bool is_text) {
    if (const auto* object = value.if_object())
      return is_text || leads_to_rule() ? KeptValue(table(*object, is_text)) : std::nullopt;
    if (const auto* array = value.if_array()) return list(*array, is_text);
    if (const auto* text = value.if_string()) {
      const auto kept = scalar(*text, is_text);
      return kept ? KeptValue(boost::json::string(*kept)) : std::nullopt;
    }
    if (!value.is_number() || (!names_secret(name()) && std::abs(value.to_number<double>()) < 1e11))
      return value;
    return std::nullopt;
  }

  KeptValue list(const boost::json::array& items, bool is_text) {
    if (!is_text && !leads_to_rule() && !is_listed(path_, rules_.urls) && !is_listed(path_, rules_.names))
      return std::nullopt;
    boost::json::array kept;
    if (is_text && is_command_line(path_.back())) {
      std::vector<std::string> words;
      for (const auto& item : items)
        words.emplace_back(item.is_string() ? std::string_view(item.get_string()) : withheld_value);
      for (const std::string& word : harmless_arguments(words)) kept.emplace_back(word);
      return kept;
    }
    for (const auto& item : items)
      kept.push_back(keep(item, is_text).value_or(boost::json::string(withheld_value)));
    return kept;
  }

  // Cargo has `NAME = { value = "..." }`.
  const std::string& name() const {
    return path_.size() > 1 && path_.back() == "value" ? *(path_.end() - 2) : path_.back();
  }

  std::optional<std::string> scalar(std::string_view value, bool is_text) const {
    const bool is_in_variables = is_text && path_.size() > 1 &&
                                 is_among(*(path_.end() - 2), std::array{"env", "environment", "headers"});
    if (is_in_variables || (is_listed(path_, rules_.variables) && !(is_text && has_only_variables_)))
      return harmless_variable(name(), value, context_);
    if (is_listed(path_, rules_.urls)) return harmless_urls(value);
    if (is_listed(path_, rules_.names)) {
      const bool is_name = path_.back() == "checksum" || harmless_text(value) == value;
      return is_name && find_secrets(value).empty() ? std::optional(std::string(value)) : std::nullopt;
    }
    if (is_reference(value)) return std::string(value);
    if (is_text && !names_secret(name())) return harmless_text(value);
    // A setting that we do not know may be a safeguard, and a switch or a small number can hide nothing.
    const bool is_kept =
        iequals(value, "true") || iequals(value, "false") ||
        (!names_secret(name()) && (is_switch(value) || (value.size() < 10 && parse_number(value))));
    return is_kept ? std::optional(std::string(value)) : std::nullopt;
  }

  const SettingsRules& rules_;
  const SettingsContext& context_;
  bool has_lines_;
  bool has_only_variables_;
  SettingPath path_;
};

SettingsTree harmless_dotenv(const SettingsTree& users, const SettingsContext& context) {
  const auto example = line_syntax(SettingsFormat::dotenv)->parse(DecodedText(context.example).view());
  SettingsTree kept;
  for (const auto& member : users) {
    const std::string name = member.key();
    if (!member.value().is_string()) continue;
    const std::string_view value = member.value().get_string();
    const bool is_known = context.placeholders.contains(name) || context.passed.contains(name);
    const auto words = split(name, "_");
    const bool has_long_word =
        std::any_of(words.begin(), words.end(), [](auto word) { return word.size() >= 24; });
    // The last line of a key in base64 reads as a name and `=`, and a pasted token can run into a name.
    if (!is_known &&
        (!find_secrets(name).empty() ||
         (looks_generated(name) && (has_long_word || value.empty() || value == "=" || !contains(name, "_")))))
      continue;
    const auto* sample = example ? example->if_contains(name) : nullptr;
    const bool is_sample = sample != nullptr && *sample == member.value() && !is_known && !names_secret(name);
    kept[name] = is_sample ? database_url_in_box(value, context.placeholders)
                           : harmless_variable(name, value, context);
  }
  return kept;
}

SettingsTree harmless_git_config(const SettingsTree& users) {
  SettingsTree kept;
  for (const auto& member : users) {
    for (const auto& value : member.value().as_array()) {
      if (const auto entry = harmless_git_setting({member.key(), std::string(value.as_string())}))
        kept.emplace(entry->key, boost::json::array()).first->value().get_array().emplace_back(entry->value);
    }
  }
  return kept;
}

}  // namespace

SettingsTree harmless_settings(SettingsFormat format, const SettingsTree& users,
                               const SettingsContext& context) {
  if (format == SettingsFormat::dotenv || format == SettingsFormat::envrc)
    return harmless_dotenv(users, context);
  if (format == SettingsFormat::git_config) return harmless_git_config(users);
  return SettingsFilter(format, context).table(users, false);
}

}  // namespace keyweir
