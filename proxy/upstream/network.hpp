#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "base/budget.hpp"
#include "providers/credential.hpp"
#include "proxy/config/settings.hpp"
#include "proxy/io/tls_context.hpp"
#include "proxy/upstream/shared_jobs.hpp"
#include "proxy/upstream/system_roots.hpp"

namespace keyweir {

using Addresses = std::vector<IpAddress>;
using Lookups = SharedJobs<Result<Addresses>>;
using RootLoads = SharedJobs<Result<void>>;
using PasswordFetches = SharedJobs<Result<std::shared_ptr<const Secret>>>;

// Asks the system's resolver, and blocks.
Result<Addresses> resolve_name(const std::string& name);
// The work of one of `PasswordFetches`. It blocks, and throws nothing.
Result<std::shared_ptr<const Secret>> fetch_password(const SecretSource& source, HttpClient& http,
                                                     Duration timeout, const Path& state);

// The config's `network:`, ready to dial with. Safe to share between threads.
class Network : public std::enable_shared_from_this<Network> {
 public:
  // Throws UserError.
  Network(NetworkSettings settings, const Limits& limits, Path state);

  // Null if this host is dialled directly.
  const ParentProxy* parent_for(const Host& host) const;

  // An IP host's own address, or an entry of `network.resolve`.
  std::optional<Addresses> known_addresses(const Host& host) const;
  // Both are null past the cap on calls in flight.
  std::shared_ptr<Lookups::Ticket> look_up(const Host& host, const std::shared_ptr<Budget>& budget,
                                           std::function<void()> on_ready) const;
  std::shared_ptr<PasswordFetches::Ticket> fetch_parent_password(std::function<void()> on_ready) const;

  std::shared_ptr<const Secret> cached_parent_password() const;
  void forget_parent_password() const;

  // Reading the system's roots blocks, so it is done on another thread. If that fails, it may be tried again.
  bool has_system_roots() const { return has_system_roots_; }
  // Null if the system gives no thread.
  std::shared_ptr<RootLoads::Ticket> fetch_system_roots(std::function<void()> on_ready) const;

  // A client's TLS state that accepts only a trusted certificate for `host`. It needs the system's roots.
  Result<SslPointer> make_tls(const Host& host, std::string_view protocols,
                              const ClientIdentity* identity) const;

 private:
  Result<void> load_system_roots() const;

  struct Password;

  NetworkSettings settings_;
  Limits limits_;
  Path state_;
  mutable SystemRoots system_roots_;
  SslContextPointer tls_;
  std::shared_ptr<RootLoads> root_loads_ = std::make_shared<RootLoads>();
  mutable std::atomic<bool> has_system_roots_ = false;
  std::shared_ptr<Password> password_;
};

}  // namespace keyweir
