#include "providers/broker.hpp"

#include <fmt/core.h>

#include <deque>

#include "providers/mediation.hpp"
#include "providers/state_key.hpp"

namespace keyweir {
namespace {

constexpr Duration retired_for = std::chrono::hours(24);
// Private homes hold placeholders and sealed tokens that were made for this name, whatever their box's is.
constexpr std::string_view unnamed_box = "default";

bool covers_hosts(const Provider& wider, const Provider& other) {
  return std::all_of(other.hosts.begin(), other.hosts.end(), [&](const HostPattern& host) {
    return std::any_of(wider.hosts.begin(), wider.hosts.end(),
                       [&](const HostPattern& own) { return own.covers(host); });
  });
}

std::string fill_template(std::string text, const Account& account, const Path& home) {
  for (const auto& [mark, value] :
       {std::pair<std::string_view, std::string>("{placeholder}", account.placeholder),
        {"{host}", account.provider->hosts.front().to_string()},
        {"{home}", home.string()}}) {
    for (std::size_t at = 0; (at = text.find(mark, at)) != std::string::npos; at += value.size()) {
      text.replace(at, mark.size(), value);
    }
  }
  return text;
}

}  // namespace

ProviderSet::ProviderSet(const std::optional<YamlNode>& providers, const SecretStores& stores) {
  if (!providers) return;
  for (const auto& [name, node] : providers->entries()) {
    providers_.emplace(name.text(), std::make_shared<const Provider>(Provider::parse(name, node, stores)));
  }
}

std::map<std::string, std::vector<HostPattern>, std::less<>> ProviderSet::hosts() const {
  std::map<std::string, std::vector<HostPattern>, std::less<>> hosts;
  for (const auto& [name, provider] : providers_) hosts.emplace(name, provider->hosts);
  return hosts;
}

std::shared_ptr<const Provider> ProviderSet::find(std::string_view name) const {
  const auto found = providers_.find(name);
  return found == providers_.end() ? nullptr : found->second;
}

struct Broker::State {
  MediationSettings settings;
  std::deque<Account> accounts;  // those in use, sorted by name, then the retired
  std::unordered_map<std::string_view, const Account*> in_use;
  CredentialPlaces places;  // of all in use
  Sites sites;

  const Account* find(std::string_view name) const {
    const auto found = in_use.find(name);
    return found == in_use.end() ? nullptr : found->second;
  }

  std::shared_ptr<KnownValues> known_values_of(std::string_view name) const {
    for (const Account& account : accounts) {
      if (account.provider->name == name) return account.known;
    }
    return nullptr;
  }

  // Hosts that have had a secret can still echo it, whatever the new files say.
  void retire(const State& previous) {
    const Deadline now = SteadyClock::now();
    for (const Account& old : previous.accounts) {
      const Account* heir = find(old.provider->name);
      const Deadline since = old.retired.value_or(now);
      if ((heir != nullptr && covers_hosts(*heir->provider, *old.provider)) || now - since > retired_for)
        continue;
      accounts.push_back({old.provider, old.known, since});
    }
  }
};

Broker::Broker(const ProviderSet& providers, Options options, const Broker* previous)
    : state_(std::make_unique<State>()) {
  state_->settings = {options.max_body_bytes, options.buffered_bytes};
  const Secret key = options.used.empty() ? Secret() : or_throw(load_state_key(options.state));
  const Secret seed = options.used.empty() ? Secret() : or_throw(load_placeholder_seed(options.state));
  std::sort(options.used.begin(), options.used.end());
  for (const std::string& name : options.used) {
    const auto provider = providers.find(name);
    if (!provider) throw UserError(fmt::format("the config has no provider '{}'", printable(name)));
    if (state_->find(name) != nullptr) continue;
    auto known = previous != nullptr ? previous->state_->known_values_of(name) : nullptr;
    if (!known) known = std::make_shared<KnownValues>();
    const std::string_view box = options.run_identity.empty() ? std::string_view(options.box) : unnamed_box;
    SealedTokens sealed(derive_key(key, "capture", box, name), provider->placeholder.prefix());
    if (!options.run_identity.empty()) sealed.seal_with(derive_key(key, "run", options.run_identity, name));
    state_->accounts.push_back({provider, known, std::nullopt, provider->placeholder.derive(seed, box, name),
                                std::move(sealed),
                                std::make_shared<CredentialCache>(CredentialCache::Options{
                                    provider, options.http, options.state, options.fetch_timeout, known})});
    state_->in_use.emplace(provider->name, &state_->accounts.back());
    state_->places.add(provider->places);
  }
  if (previous != nullptr) state_->retire(*previous->state_);
  for (const Account& account : state_->accounts) state_->sites.add(account);
}

Broker::~Broker() { state_->settings.gate->shut(); }

bool Broker::carries_placeholder(std::string_view provider, const RequestHead& head) const {
  const Account* account = state_->find(provider);
  if (account == nullptr) return false;
  const auto holds_it = [&](std::string_view text) { return contains(text, account->placeholder); };
  const auto& slots = account->provider->slots;
  return state_->places.any_of(head, holds_it) ||
         std::any_of(slots.begin(), slots.end(), [&](const Slot& slot) {
           return holds_it(slot.read(head).value_or("")) || account->captured_token_in(head, slot);
         });
}

std::unique_ptr<Mediation> Broker::mediate(const Grant& grant, const RequestHead& head) const {
  const Site* site = state_->sites.find(grant.origin().host, grant.origin().port);
  if (site == nullptr) return nullptr;
  return start_mediation(state_->settings, *site, state_->find(grant.provider()), grant, head);
}

std::map<std::string, std::string> Broker::environment(const std::optional<Path>& home) const {
  std::map<std::string, std::string> variables;
  for (const Account& account : state_->accounts) {
    if (account.retired) continue;
    for (const auto& [name, value] : account.provider->variables) {
      if (home || !contains(value, "{home}"))
        variables.emplace(name, fill_template(value, account, home.value_or("")));
    }
  }
  return variables;
}

std::map<std::string, std::string> Broker::files() const {
  std::map<std::string, std::string> files;
  for (const Account& account : state_->accounts) {
    if (account.retired) continue;
    for (const auto& [path, content] : account.provider->files) {
      // A file with a line for each host is shared. Otherwise, as with variables, the first provider's
      // counts.
      if (!files.contains(path) || contains(content, "{host}"))
        files[path] += fill_template(content, account, "~");
    }
  }
  return files;
}

}  // namespace keyweir
