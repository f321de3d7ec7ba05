#include "cli/run/furnishing.hpp"

#include <fmt/core.h>
#include <openssl/x509.h>

#include "base/crypto.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "cli/box_environment.hpp"
#include "policy/preset.hpp"
#include "providers/box_files.hpp"
#include "providers/stores/store.hpp"
#include "sandbox-adapters/layout.hpp"
#include "sandbox-adapters/relay.hpp"

namespace keyweir {
namespace {

using HomeFiles = std::map<std::string, std::string>;

// Making them takes a good part of a start, so they are kept until the authority or the system's roots
// change.
TrustFiles kept_trust_files(const Path& state) {
  TrustFiles kept{state / "box-trust"};
  const std::string authority = or_throw(read_file(TrustFiles{state}.certificate));
  const std::string sources =
      fmt::format("{}\n{}\n{}", file_stamp(X509_get_default_cert_file()),
                  file_stamp(environment_variable(X509_get_default_cert_file_env()).value_or("")), authority);
  const Path record = kept.folder / "sources";
  if (const auto earlier = read_file(record); !earlier || *earlier != sources) {
    kept.export_for(authority, kept);
    or_throw(write_atomically(record, sources, owner_only));
  }
  return kept;
}

void share_trust_and_relay(const SharedFolder& shared, const Setup& setup) {
  const TrustFiles made = kept_trust_files(setup.state);
  const TrustFiles seen{shared.in_box};
  HomeFiles files{{seen.wgetrc.filename(), seen.wgetrc_text()}};
  for (const Path& file : {made.certificate, made.bundle, made.java_store})
    std::filesystem::copy_file(file, shared.on_host / file.filename());
  files.emplace(relay_name, relay_program());
  or_throw(write_box_files(shared.on_host, files));
  std::filesystem::permissions(shared.on_host / relay_name, std::filesystem::perms{0755});
}

// A file is written when it is missing or its seed has changed, so what the box adds to it lasts.
void seed_home(const Path& home, const HomeFiles& seeds) {
  const Path record = home.parent_path() / "seeds";
  const auto earlier = read_file(record);
  std::string digests;
  for (const auto& [path, content] : seeds) {
    const std::string digest = to_hex(hmac_sha256(path, content)) + "\n";
    const bool is_there = type_of(home / path) != std::filesystem::file_type::not_found;
    if (!is_there || !earlier || !contains(*earlier, digest)) {
      if (const auto written = write_box_files(home, {{path, content}}); !written) {
        log_line("keyweir: " + printable(written.error().message));
        continue;
      }
    }
    digests += digest;
  }
  if (!earlier || *earlier != digests) or_throw(write_atomically(record, digests, owner_only));
}

}  // namespace

void furnish_box(BoxSpec& spec, const Setup& setup, const HostPort& proxy) {
  share_trust_and_relay(spec.shared, setup);
  const Broker broker(setup.providers, {setup.box, setup.state, setup.policy.providers()});
  HomeFiles seeds = spec.home_files;
  for (const auto& [path, content] : broker.files()) seeds[path] += content;
  for (const PolicySource& source : setup.policy.sources()) {
    if (!source.file.empty()) continue;
    const auto preset = Preset::find(source.name.native().substr(Preset::prefix.size()));
    if (!preset) continue;
    for (const auto& [path, content] : preset->home_files(broker.environment())) {
      // A provider's file takes the place of a preset's, but TOML can be joined.
      std::string& seed = seeds[path];
      if (seed.empty() || (path.ends_with(".toml") && !seed.starts_with(content))) seed.insert(0, content);
    }
  }
  seed_home(spec.home.on_host, seeds);

  Variables ours = client_variables(proxy, TrustFiles{spec.shared.in_box});
  if (const auto wished = spec.environment.find("JAVA_TOOL_OPTIONS"); wished != spec.environment.end())
    ours[wished->first] += " " + wished->second;
  Variables placeholders = broker.environment(spec.home.in_box);
  // npm finds that file in the home folder by itself, and refuses to read it twice.
  placeholders.erase("NPM_CONFIG_GLOBALCONFIG");
  add_placeholders(ours, placeholders);
  ours.merge(spec.environment);
  spec.environment = std::move(ours);
}

}  // namespace keyweir
