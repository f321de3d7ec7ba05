#include "proxy/server/process_state.hpp"

#include <openssl/x509.h>

#include <mutex>

#include "base/crypto/crypto.hpp"
#include "providers/response/shared_values.hpp"
#include "providers/stores/store.hpp"
#include "proxy/server/snapshot.hpp"
#include "proxy/upstream/blocking_client.hpp"
#include "proxy/upstream/network.hpp"

namespace keyweir {

// Caches hold this one for as long as they live, and a reload changes what stands behind it.
class SwitchedHttpClient final : public HttpClient {
 public:
  explicit SwitchedHttpClient(std::shared_ptr<HttpClient> first) : present_(std::move(first)) {}

  void switch_to(std::shared_ptr<HttpClient> next) {
    const std::lock_guard lock(mutex_);
    present_.swap(next);
  }

  Result<HttpReply> send(const HttpCall& call, Deadline deadline) override {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<HttpClient> client = present_;
    lock.unlock();
    return client->send(call, deadline);
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<HttpClient> present_;
};

namespace {

std::string digest_of_content(const Path& file) {
  const auto content = read_secret_file(file);
  return sha256(content ? content->reveal() : "");
}

// What was verified under other roots or names must not be reused.
std::string digest_of_network(const LoadedConfig& loaded) {
  std::string digest = loaded.network_digest;
  for (const Path& file : loaded.network.trust) digest += digest_of_content(file);
  digest += file_stamp(SystemRoots::file());
  digest +=
      file_stamp(environment_variable(X509_get_default_cert_dir_env()).value_or(X509_get_default_cert_dir()));
  return sha256(digest);
}

}  // namespace

ProcessState::ProcessState(const LoadedConfig& loaded, Budgets whole, const ProcessState* previous)
    : state_folder(loaded.state),
      run_identity(loaded.run_identity),
      subject(loaded.subject),
      limits(loaded.limits),
      has_sandboxes(!loaded.sandboxes.empty() || loaded.takes_runtime_boxes),
      budgets(std::move(whole)),
      providers(previous != nullptr ? loaded.providers.keeping(previous->providers) : loaded.providers),
      ceiling(loaded.ceiling),
      token_review(loaded.token_review),
      settings_digest_(loaded.settings_digest),
      network_digest_(digest_of_network(loaded)) {
  own_http = make_http_client(loaded.network, limits, state_folder);
  if (loaded.takes_runtime_boxes) keys = or_throw(StateKeys::load(state_folder));
  keys_digest_ = digest_of_content(state_folder / "placeholder.key") +
                 digest_of_content(state_folder / "placeholder.seed");
  http = switched_ =
      previous != nullptr ? previous->switched_ : std::make_shared<SwitchedHttpClient>(own_http);
  network = previous != nullptr && previous->network_digest_ == network_digest_
                ? previous->network
                : std::make_shared<const Network>(loaded.network, limits, state_folder);
  // While the rest is made ready, so that the first request need not wait for them.
  if (!network->has_system_roots()) network->fetch_system_roots([] {});
  if (previous != nullptr && previous->settings_digest_ == settings_digest_) {
    authority = previous->authority;
    or_throw(authority->renew_if_due());
  } else {
    authority = std::make_shared<Authority>(
        Authority::Options{.state = state_folder,
                           .supplied = loaded.authority,
                           .leaves_per_second = limits.leaves_per_second,
                           .port = loaded.port,
                           .previous = previous != nullptr ? previous->authority.get() : nullptr});
  }
  if (!has_sandboxes && !loaded.shared) return;
  const auto earlier = previous != nullptr ? previous->shared_values : nullptr;
  shared_values = earlier && providers == previous->providers
                      ? earlier
                      : std::make_shared<const SharedValues>(providers, earlier.get());
}

void ProcessState::activate() const { switched_->switch_to(own_http); }

bool ProcessState::builds_like(const ProcessState& other) const {
  return settings_digest_ == other.settings_digest_ && keys_digest_ == other.keys_digest_ &&
         run_identity == other.run_identity && subject.config == other.subject.config &&
         network == other.network && authority == other.authority && providers == other.providers &&
         shared_values == other.shared_values;
}

}  // namespace keyweir
