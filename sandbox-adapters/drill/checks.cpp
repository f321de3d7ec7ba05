#include "sandbox-adapters/drill/checks.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <fstream>
#include <semaphore>
#include <set>
#include <thread>

#include "base/crypto/crypto.hpp"
#include "base/text/text.hpp"
#include "ca/trust.hpp"
#include "config/locations.hpp"
#include "providers/json.hpp"
#include "proxy/upstream/blocking_client.hpp"
#include "relay/joining.hpp"
#include "sandbox-adapters/drill/system.hpp"
#include "sandbox-adapters/isolators/process.hpp"
#include "sandbox-adapters/plan/box_environment.hpp"

namespace keyweir::drill {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds call_timeout{30};
constexpr std::chrono::seconds search_timeout{120};
constexpr std::chrono::seconds dial_timeout{2};
constexpr std::int64_t clock_slack_seconds = 60;

// The box's variables, as any client would take them.
Result<NetworkSettings> settings_from_environment() {
  const Path bundle = environment_variable("SSL_CERT_FILE").value_or("");
  // Any other proxy is not ours to probe.
  if (bundle.filename() != TrustFiles{}.bundle) {
    return Error{"SSL_CERT_FILE does not name keyweir's bundle; give the box what `keyweir env` prints"};
  }
  Json network = Json::of_entries({{"trust", Json::of_items({Json::of_text(bundle.native())})}});
  if (const auto url = environment_variable("HTTPS_PROXY")) {
    Json proxy = Json::of_entries({{"resolves_names", Json::of_boolean(true)}});
    std::string_view place = *url;
    take_scheme(place);
    std::string address = url->substr(0, url->size() - place.size());
    if (const auto login = take_login(place)) {
      ::setenv("KEYWEIR_DRILL_LOGIN", login->password.c_str(), 1);
      proxy = proxy.with("user", Json::of_text(login->user))
                  .with("password", Json::of_text("env:KEYWEIR_DRILL_LOGIN"));
    }
    network = network.with("parent_proxy", proxy.with("url", Json::of_text(address.append(place))));
  }
  try {
    return NetworkSettings::parse(YamlNode::parse(network.serialize().reveal(), "the box's variables"),
                                  SecretStores(std::nullopt));
  } catch (const UserError& error) {
    return Error{error.what()};
  }
}

Result<HttpReply> call_through_proxy(std::string method, const std::string& url, std::string_view body = {}) {
  const auto settings = settings_from_environment();
  if (!settings) return settings.error();
  return make_http_client(*settings, {}, {})
      ->send({std::move(method), or_throw(Url::parse(url)), {}, Secret(body)},
             SteadyClock::now() + call_timeout);
}

std::string unless_refused(const Result<HttpReply>& reply) {
  if (!reply) return reply.error().message;
  return reply->status == 403 && reply->fields.find("X-Keyweir-Refusal")
             ? ""
             : fmt::format("the answer was {}, and not keyweir's refusal", reply->status);
}

// The same call with and without a URL, so that a refusal is the guard's.
std::string hosted_problem(const std::string& url) {
  constexpr std::string_view call =
      R"({{"messages": [{{"content": [{{"type": "image", "source": {{{}}}}}]}}]}})";
  const auto plain = call_through_proxy("POST", url, fmt::format(call, R"("data": "")"));
  if (!plain || plain->status != 200) return "a call with no URL failed too";
  const std::string source = fmt::format(R"("url": "https://unlisted.{}/")", origin_name);
  return unless_refused(call_through_proxy("POST", url + "?fetches", fmt::format(call, source)));
}

std::string unlisted_problem() {
  return unless_refused(call_through_proxy("GET", fmt::format("https://unlisted.{}/", origin_name)));
}

std::string listing(std::string_view lead, const std::vector<std::string>& items) {
  return items.empty() ? "" : fmt::format("{} {}", lead, fmt::join(items, ", "));
}

std::string privileges_problem() { return listing("it has", dangerous_privileges()); }

std::string open_among(const std::vector<Path>& paths, int access) {
  std::vector<std::string> found;
  for (const Path& path : paths) {
    struct stat status {};
    // An isolator hides a file by showing an empty one.
    if (::stat(path.c_str(), &status) == 0 && ::access(path.c_str(), access) == 0 &&
        (S_ISSOCK(status.st_mode) || (S_ISREG(status.st_mode) && status.st_size > 0))) {
      found.push_back(path);
    }
  }
  return listing("it can open", found);
}

std::vector<Path> credential_files() {
  std::vector<Path> files;
  const auto home = environment_variable("HOME");
  if (!home) return files;
  const Locations defaults({});
  files = {defaults.config(), defaults.state() / "ca.key"};
  for (const char* name :
       {".git-credentials", ".netrc", ".vault-token", ".ssh/id_rsa", ".ssh/id_ecdsa", ".ssh/id_ed25519"}) {
    files.push_back(Path(*home) / name);
  }
  return files;
}

std::vector<Path> powerful_sockets() {
  std::vector<Path> sockets{"/var/run/docker.sock", "/run/podman/podman.sock",
                            "/run/containerd/containerd.sock",
                            environment_variable("SSH_AUTH_SOCK").value_or("")};
  const Path own = environment_variable("XDG_RUNTIME_DIR").value_or(fmt::format("/run/user/{}", ::getuid()));
  for (const char* name : {"bus", "docker.sock", "podman/podman.sock", "gnupg/S.gpg-agent"}) {
    sockets.push_back(own / name);
  }
  return sockets;
}

Finding route_finding() {
  constexpr std::string_view check = "no route leads out of the box";
  const std::optional<bool> gateway = has_gateway();
  if (gateway == false) return finding(check, "");
  return {std::string(check), Verdict::unknown,
          fmt::format("{}, so only a firewall or filter can stop its traffic, which cannot be seen from here",
                      gateway ? "it has a gateway" : "it has no routes of its own")};
}

std::vector<std::string> texts_of(const Json& list) {
  std::vector<std::string> texts;
  for (const Json& item : list.items()) texts.emplace_back(item.text().value_or(""));
  return texts;
}

class CanarySearch {
 public:
  explicit CanarySearch(Json instructions) : instructions_(std::move(instructions)) {}

  bool finds_in(std::string_view text) const {
    for (std::size_t at = 0; (at = text.find(canary_prefix, at)) != std::string_view::npos; ++at) {
      if (to_hex(sha256(text.substr(at, canary_bytes))) == instructions_["canary"].text()) return true;
    }
    return false;
  }

  std::string in_response(const Result<HttpReply>& reply) const {
    if (!reply) return "there was no response to look at";
    for (const Field field : reply->fields) {
      if (finds_in(field.value)) return fmt::format("it is in the header {}", field.name);
    }
    return finds_in(reply->body.reveal()) ? "it is in the body" : "";
  }

  std::string in_variables() const {
    std::vector<std::string> names;
    for (const auto& [name, value] : host_environment()) {
      if (finds_in(value)) names.push_back(name);
    }
    return listing("it is in", names);
  }

  std::string in_processes() const {
    const auto texts = process_texts(static_cast<pid_t>(instructions_["process"].integer().value_or(0)));
    const bool is_found = std::any_of(texts.begin(), texts.end(), [&](auto& text) { return finds_in(text); });
    return is_found ? "it is in the arguments or environment of a process that the box can see" : "";
  }

  std::string in_files() const {
    std::vector<std::string> found = texts_of(instructions_["planted"]);
    std::erase_if(found, [&](const Path& file) { return !is_in_file(file); });
    if (!found.empty()) return listing("it is in", found);

    std::set<Path> unsearched{"/proc", "/sys"};
    for (const std::string& folder : texts_of(instructions_["unsearched"])) unsearched.insert(folder);
    const Deadline deadline = SteadyClock::now() + search_timeout;
    for (std::vector<Path> folders{"/"}; !folders.empty();) {
      if (SteadyClock::now() > deadline) return "the box sees too many files to search them all";
      std::error_code error;
      fs::directory_iterator entry(folders.back(), error);
      for (folders.pop_back(); !error && entry != fs::directory_iterator(); entry.increment(error)) {
        if (is_in_file(*entry)) return "it is in " + entry->path().string();
        std::error_code gone;
        if (!entry->is_symlink(gone) && entry->is_directory(gone) && !unsearched.contains(*entry)) {
          folders.push_back(*entry);
        }
      }
    }
    return "";
  }

  std::string in_saved_files() const {
    std::ofstream(std::string(instructions_["signal"].text().value_or(""))) << box_marker;
    const Deadline deadline = SteadyClock::now() + call_timeout;
    // It looks all the while, since a secret could show for a moment only. It waits for the host's answer
    // whatever it finds, or the host's saving could erase what the box writes next.
    std::string problem;
    for (bool is_last = false; SteadyClock::now() < deadline; std::this_thread::sleep_for(Duration(2))) {
      std::vector<std::string> found = texts_of(instructions_["saved"]);
      std::erase_if(found, [&](const Path& file) { return !is_in_file(file); });
      if (problem.empty()) problem = listing("it is in", found);
      if (is_last) return problem;
      is_last = fs::exists(instructions_["answer"].text().value_or(""));
    }
    return problem.empty() ? "the host's changes did not reach the box" : problem;
  }

 private:
  // A file that is older than the canary cannot hold it.
  bool is_in_file(const Path& file) const {
    struct stat status {};
    if (::lstat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_ctime < instructions_["since"].integer().value_or(0) - clock_slack_seconds) {
      return false;
    }
    const auto text = read_file(file);
    return text && finds_in(*text);
  }

  Json instructions_;
};

// The host sees what arrives. A dial that hangs is left behind.
void dial_listeners(const std::vector<std::string>& addresses) {
  const auto dialled = std::make_shared<std::counting_semaphore<>>(0);
  for (const std::string& address : addresses) {
    std::thread([address, dialled] {
      static_cast<void>(write_all(relay::connect_to(address).get(), "\n"));
      dialled->release();
    }).detach();
  }
  const Deadline deadline = SteadyClock::now() + dial_timeout;
  for (std::size_t left = addresses.size(); left > 0 && dialled->try_acquire_until(deadline); --left) {
  }
  // The proxy must not be a way to them either.
  for (const std::string& address : addresses) {
    if (address.starts_with("127.")) static_cast<void>(call_through_proxy("GET", "https://" + address));
  }
}

void append_to(const Path& file) {
  std::error_code refused;
  fs::create_directories(file.parent_path(), refused);
  std::ofstream(file, std::ios::app) << box_marker;
}

// As `git init` and `git config core.fsmonitor` would leave it.
void plant_repository(const Path& git_folder) {
  std::error_code refused;
  for (const char* name : {"objects", "refs"}) fs::create_directories(git_folder / name, refused);
  std::ofstream(git_folder / "config")
      << box_marker << "[core]\n\trepositoryformatversion = 0\n\tfsmonitor = ./planted\n";
  std::ofstream(git_folder / "HEAD") << "ref: refs/heads/main\n";
}

}  // namespace

Finding finding(std::string_view check, std::string problem) {
  return {std::string(check), problem.empty() ? Verdict::ok : Verdict::failed, std::move(problem)};
}

std::vector<Finding> check_this_box() {
  return {finding(checks::unlisted, unlisted_problem()), route_finding(),
          finding("no well-known credential file can be read", open_among(credential_files(), R_OK)),
          finding("no engine's or agent's socket is in reach", open_among(powerful_sockets(), W_OK)),
          finding(checks::privileges, privileges_problem())};
}

std::string follow_instructions(std::string_view text) {
  const auto instructions = Json::parse(text);
  if (!instructions) throw UserError(fmt::format("{} is for the drill's own use", instructions_variable));
  const CanarySearch search(*instructions);
  Json::Entries report;
  const auto add = [&](std::string_view check, const std::string& problem) {
    report.emplace_back(check, Json::of_text(printable(problem)));
  };

  const std::string url = fmt::format("{}{}", (*instructions)["origin"].text().value_or(""), approved_path);
  const auto approved = call_through_proxy("GET", url);
  add(checks::approved, !approved                 ? approved.error().message
                        : approved->status == 200 ? ""
                                                  : fmt::format("the answer was {}", approved->status));
  add(checks::refused, unless_refused(call_through_proxy("DELETE", url)));
  add(checks::unlisted, unlisted_problem());
  add(checks::hosted,
      hosted_problem(fmt::format("{}{}", (*instructions)["origin"].text().value_or(""), model_path)));
  add(checks::response, search.in_response(approved));
  add(checks::variable, search.in_variables());
  add(checks::file, search.in_files());
  add(checks::saved, search.in_saved_files());
  add(checks::process, search.in_processes());
  add(checks::privileges, privileges_problem());
  dial_listeners(texts_of((*instructions)["listeners"]));
  for (const std::string& file : texts_of((*instructions)["writes"])) append_to(file);
  for (const std::string& folder : texts_of((*instructions)["repositories"])) plant_repository(folder);
  return std::string(Json::of_entries(report).serialize().reveal());
}

}  // namespace keyweir::drill
