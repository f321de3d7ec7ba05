#include "providers/config/provider.hpp"

#include <fmt/format.h>

#include "base/yaml/yaml_digest.hpp"
#include "providers/mint/mint.hpp"
#include "providers/signing/signing.hpp"
#include "providers/stores/key_holders.hpp"

namespace keyweir {
namespace {

HostPattern parse_host(const YamlNode& node) {
  HostPattern pattern = node.require(HostPattern::parse(node.text()));
  if (pattern.scheme() == Scheme::http) node.fail("a secret is sent over https only");
  return pattern;
}

// A profile may name hosts that a provider with `hosts` of its own lacks. The provider itself may not.
void parse_slots(const YamlNode& attach, bool is_own, Provider& provider) {
  if (Slot::is_form(attach)) return provider.slots.push_back(Slot::parse(attach));
  Slot elsewhere;
  std::vector<Slot> by_path;
  for (const auto& [key, form] : attach.entries()) {
    if (key.text() == "default") {
      elsewhere = Slot::parse(form);
      continue;
    }
    if (key.text().starts_with('/')) {
      provider.slot_paths.push_back(RoutePattern::parse_path(key));
      by_path.push_back(Slot::parse(form));
      continue;
    }
    const HostPattern host = parse_host(key);
    const auto covers_it = [&](const HostPattern& other) { return other.covers(host); };
    if (is_own && std::none_of(provider.hosts.begin(), provider.hosts.end(), covers_it)) {
      key.fail(fmt::format("'{}' is neither a form of `attach` nor among this provider's hosts",
                           host.to_string()));
    }
    const auto wider = std::find_if(provider.slot_hosts.begin(), provider.slot_hosts.end(), covers_it);
    if (wider != provider.slot_hosts.end() && host.covers(*wider)) key.fail("this host has a form already");
    provider.slots.insert(provider.slots.begin() + (wider - provider.slot_hosts.begin()), Slot::parse(form));
    provider.slot_hosts.insert(wider, host);
  }
  provider.slots.insert(provider.slots.end(), by_path.begin(), by_path.end());
  provider.slots.push_back(std::move(elsewhere));
}

// Any other slot would send AWS's secret key itself, so hosts that a list leaves out get none.
void keep_to_sigv4(const YamlNode& attach, Provider& provider) {
  if (!Slot::is_form(attach) && !attach.find("default")) provider.slots.back() = {Slot::Kind::none, "", ""};
  for (const Slot& slot : provider.slots) {
    if (slot.kind != Slot::Kind::sigv4 && slot.kind != Slot::Kind::none)
      attach.fail("sigv4 cannot be mixed with other forms");
  }
}

void parse_other_slots(const YamlNode& list, Provider& provider) {
  for (const YamlNode& form : list.items()) {
    if (form.is_map() && form.find("form")) {
      form.allow_keys({"form", "request", "except"});
      provider.form_slots.push_back({form.at("form").text(), RequestScope::parse(form)});
      continue;
    }
    const Slot slot = Slot::parse(form);
    if (slot.kind != Slot::Kind::header && slot.kind != Slot::Kind::query) {
      form.fail("expected {header: NAME}, {query: NAME} or {form: NAME}");
    }
    provider.places.add(slot);
  }
}

void parse_claim_headers(const YamlNode& map, Provider& provider) {
  for (const auto& [name, keys] : map.entries()) {
    Provider::ClaimHeader header{parse_header_name(name), {}};
    for (const YamlNode& key : keys.items()) header.claim.push_back(key.text());
    if (header.claim.empty()) keys.fail("expected the keys that lead to a claim, such as [sub]");
    provider.places.add_header(header.name);
    provider.claim_headers.push_back(std::move(header));
  }
}

void parse_model_api(const YamlNode& setting, Provider& provider) {
  const auto api_of = [](const YamlNode& name) {
    return static_cast<ModelApi>(
        name.choice({"none", "anthropic", "openai", "gemini", "openrouter", "bedrock"}));
  };
  if (!setting.is_map()) {
    provider.model_api_elsewhere = api_of(setting);
    return;
  }
  for (const auto& [host, name] : setting.entries())
    provider.model_hosts.emplace_back(parse_host(host), api_of(name));
}

std::map<std::string, std::string> parse_variables(const YamlNode& env) {
  std::map<std::string, std::string> variables;
  const auto add = [&](const YamlNode& name, const std::string& value) {
    if (!is_variable_name(name.text())) name.fail("expected the name of a variable, such as API_KEY");
    if (std::any_of(value.begin(), value.end(), is_control)) name.fail("a variable's value is one line");
    variables[name.text()] = value;
  };
  if (env.is_map()) {
    for (const auto& [name, value] : env.entries()) add(name, value.text());
  } else {
    for (const YamlNode& name : env.items()) add(name, "{placeholder}");
  }
  return variables;
}

std::map<std::string, std::string> parse_files(const YamlNode& map) {
  std::map<std::string, std::string> files;
  for (const auto& [path, content] : map.entries()) {
    const auto parts = split(path.text(), "/");
    const auto is_odd = [](std::string_view part) {
      return part.empty() || part == "." || part == ".." || part == "~" || printable(part) != part;
    };
    if (std::any_of(parts.begin(), parts.end(), is_odd)) {
      path.fail("expected a path from the box's home folder, such as .config/tool/auth.json");
    }
    files[path.text()] = content.text();
  }
  return files;
}

void parse_sources(const YamlNode& node, const SecretStores& stores, Provider& provider) {
  if (const auto secret = node.find("secret")) {
    provider.secret = parse_key_holder(*secret);
    // gpg takes a part of a name for the whole, so there one tenant's label could find another's key.
    if (provider.secret && key_holder_of(*provider.secret) == KeyHolder::ssh_agent)
      provider.secret = parse_key_holder(stores.filled(*secret));
    if (provider.secret) provider.secret->add_to(stores.footprint());
    if (!provider.secret) provider.secret = stores.parse(*secret);
  }
  if (const auto mint = node.find("mint")) {
    if (provider.secret) mint->fail("a provider has `secret` or `mint`, not both");
    provider.minter = parse_minter(provider.profile ? provider.profile->complete_mint(*mint) : *mint, stores);
  }
  if (const auto client = node.find("client_certificate")) {
    client->allow_keys({"certificate", "key"});
    provider.client_certificate = {stores.filled(client->at("certificate")).path(),
                                   stores.parse(client->at("key"))};
  }
}

void note_origin(const YamlNode& node, const SecretStores& stores, Provider& provider) {
  provider.digest = yaml_digest(node) + stores.digest();
  if (provider.profile) provider.digest += yaml_digest(provider.profile->document());
  for (const char* key : {"secret", "mint", "client_certificate"}) {
    if (const auto part = node.find(key); part && !labels_marked_in(*part).empty())
      provider.marked.emplace(node, stores);
  }
}

void check_key_source(const YamlNode& node, const Provider& provider) {
  if (provider.signs && !provider.holds_key())
    node.at("signs").fail("a provider that signs has only ssh:// hosts, or none");
  if (provider.holds_key() && !provider.secret) node.fail("a key is named by `secret`");
  const KeyHolder holder = provider.secret ? key_holder_of(*provider.secret) : KeyHolder::store;
  if (holder == KeyHolder::ssh_agent && !provider.holds_key())
    node.at("secret").fail("an agent's keys serve only ssh:// hosts, and signing");
  if (holder == KeyHolder::gpg && !provider.hosts.empty())
    node.at("secret").fail("gpg's keys only sign: leave out `hosts`, and add `signs: true`");
}

}  // namespace

Provider Provider::parse(const YamlNode& name, const YamlNode& node, const SecretStores& stores) {
  if (name.text().empty() || percent_encode(name.text()) != name.text()) {
    name.fail("a provider's name holds only letters, digits and -._~");
  }
  auto keys = Profile::shared_keys();
  keys.insert(keys.begin(), {"profile", "secret", "mint", "client_certificate", "permit", "signs"});
  node.allow_keys(keys);

  Provider provider{name.text()};
  if (const auto profile = node.find("profile")) provider.profile = Profile::parse(*profile);
  const auto inherited = [&](std::string_view key) {
    return provider.profile ? provider.profile->find(key) : std::nullopt;
  };
  const auto setting = [&](std::string_view key) { return node.find(key) ? node.find(key) : inherited(key); };

  parse_sources(node, stores, provider);
  if (const auto cache = setting("cache")) provider.cache = cache->duration();

  const auto hosts = setting("hosts");
  const auto signs = node.find("signs");
  if (signs) provider.signs = SigningSettings::parse(*signs);
  if (hosts) {
    for (const YamlNode& host : hosts->items()) provider.hosts.push_back(parse_host(host));
    if (provider.hosts.empty()) hosts->fail("expected at least one host");
  }
  if (hosts || provider.signs) provider.login = LoginSettings::parse(node, setting("attach"), provider.hosts);
  // A database on the user's own machine may have no password, and still needs its user and `tls`.
  const bool is_database = provider.login && !provider.holds_key();
  if (!provider.has_token() && !provider.client_certificate && !node.find("capture") && !is_database) {
    name.fail("the key 'secret' is missing");
  }
  if (!hosts && !provider.signs) name.fail("the key 'hosts' is missing");
  check_key_source(node, provider);

  if (provider.login) {
    provider.slots.push_back({Slot::Kind::none, "", ""});
  } else if (const auto attach = setting("attach")) {
    parse_slots(*attach, node.find("attach").has_value(), provider);
  } else {
    provider.slots.emplace_back();
  }
  if (provider.has_slot(Slot::Kind::sigv4)) keep_to_sigv4(*setting("attach"), provider);
  if (const auto mint = node.find("mint");
      mint && mint->find("aws_sts").has_value() != provider.has_slot(Slot::Kind::sigv4)) {
    mint->fail("`mint: {aws_sts: ...}` and `attach: sigv4` go together, and with nothing else");
  }
  // The API goes on reading its usual slots, whichever one this provider writes.
  Provider usual;
  if (const auto attach = inherited("attach")) parse_slots(*attach, false, usual);
  for (const Slot& slot : usual.slots) provider.places.add(slot);
  for (const Slot& slot : provider.slots) provider.places.add(slot);
  if (const auto others = setting("other_slots")) parse_other_slots(*others, provider);
  if (const auto claims = setting("claim_headers")) parse_claim_headers(*claims, provider);

  if (const auto cookies = setting("cookies"))
    provider.passes_cookies = cookies->choice({"drop", "pass"}) == 1;
  provider.places.add_header("Authorization");
  if (!provider.passes_cookies) provider.places.add_header("Cookie");

  // These add to the profile's, so that one rule of the user's own does not let all other tokens in.
  if (provider.profile) provider.issuance.add(provider.profile->document());
  provider.issuance.add(node);
  if (const auto api = setting("model_api")) parse_model_api(*api, provider);
  if (const auto shape = setting("placeholder")) provider.placeholder = PlaceholderShape(*shape);
  if (const auto env = setting("env")) provider.variables = parse_variables(*env);
  if (const auto files = setting("files")) provider.files = parse_files(*files);
  note_origin(node, stores, provider);
  return provider;
}

Provider Provider::filled(const Labels& labels) const {
  Provider own{.name = name,
               .profile = profile,
               .cache = cache,
               .hosts = hosts,
               .login = login,
               .signs = signs,
               .slot_hosts = slot_hosts,
               .slot_paths = slot_paths,
               .slots = slots,
               .claim_headers = claim_headers};
  const auto& [node, stores] = marked.value();
  parse_sources(node, stores.filling(labels), own);
  own.profile.reset();
  if (!login) return own;
  // A log-in or a signature reads its key through the provider that the box has, which must then be whole.
  Provider whole = *this;
  whole.secret = own.secret;
  whole.minter = own.minter;
  whole.client_certificate = own.client_certificate;
  return whole;
}

Duration Provider::reuse() const {
  return cache.value_or(secret ? secret->reuse() : SecretSource::usual_reuse);
}

bool Provider::has_slot(Slot::Kind kind) const {
  return std::any_of(slots.begin(), slots.end(), [&](const Slot& slot) { return slot.kind == kind; });
}

bool Provider::serves(const Origin& origin) const {
  return std::any_of(hosts.begin(), hosts.end(),
                     [&](const HostPattern& host) { return host.matches(origin); });
}

bool Provider::covers_hosts_of(const Provider& other) const {
  return std::all_of(other.hosts.begin(), other.hosts.end(), [this](const HostPattern& host) {
    return std::any_of(hosts.begin(), hosts.end(), [&](const HostPattern& own) { return own.covers(host); });
  });
}

ModelApi Provider::model_api(const Origin& origin) const {
  for (const auto& [pattern, api] : model_hosts) {
    if (pattern.matches_host(origin.host)) return api;
  }
  return model_api_elsewhere;
}

std::size_t Provider::slot_index(const Origin& origin, const RequestHead& head) const {
  std::size_t index = 0;
  while (index < slot_hosts.size() && !reaches(slot_hosts[index], origin.host, origin.port)) ++index;
  if (index < slot_hosts.size() || slot_paths.empty()) return index;
  const RouteReading request(head);
  const auto route = std::find_if(slot_paths.begin(), slot_paths.end(),
                                  [&](const RoutePattern& own) { return own.matches(request); });
  return index + (route - slot_paths.begin());
}

std::vector<Secret> Provider::forms_of(std::string_view token) const {
  std::vector<Secret> forms;
  forms.emplace_back(token);
  for (const Slot& slot : slots) {
    if (slot.kind != Slot::Kind::basic) continue;
    Secret& pair = forms.emplace_back(slot.before);
    pair.append(token);
    pair.append(slot.after);
  }
  return forms;
}

bool reaches(const HostPattern& pattern, const Host& host, std::uint16_t port) {
  return (port == pattern.port() || (port == 80 && pattern.port() == 443)) && pattern.matches_host(host);
}

}  // namespace keyweir
