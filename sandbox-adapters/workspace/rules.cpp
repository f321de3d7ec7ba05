#include "sandbox-adapters/workspace/rules.hpp"

namespace keyweir::workspace {
namespace {

constexpr std::array<std::pair<const char*, PathSet MirrorRules::*>, 7> stored_sets{{
    {"named", &MirrorRules::named},
    {"secret", &MirrorRules::secret},
    {"own", &MirrorRules::own},
    {"obeyed", &MirrorRules::obeyed},
    {"excluded", &MirrorRules::excluded},
    {"passed_variables", &MirrorRules::passed_variables},
    {"secret_variables", &MirrorRules::secret_variables},
}};

}  // namespace

std::string MirrorRules::encode() const {
  TextMap fields{{"folder", folder},
                 {"in_box", in_box},
                 {"git", git.value_or("")},
                 {"read_only", is_read_only ? "yes" : ""},
                 {"outlasts_runs", outlasts_runs ? "yes" : ""},
                 {"hide", encode_words(hide)},
                 {"release", encode_words(release)},
                 {"aliases", encode_map(aliases)},
                 {"placeholders", encode_map(placeholders)}};
  for (const auto& [name, member] : stored_sets) fields.emplace(name, encode_words(this->*member));
  return encode_map(fields);
}

MirrorRules MirrorRules::decode(std::string_view text) {
  TextMap fields = decode_map(text);
  MirrorRules rules{.folder = fields["folder"],
                    .in_box = fields["in_box"],
                    .is_read_only = !fields["read_only"].empty(),
                    .outlasts_runs = !fields["outlasts_runs"].empty(),
                    .hide = decode_words(fields["hide"]),
                    .release = decode_words(fields["release"]),
                    .aliases = decode_map<decltype(aliases)>(fields["aliases"]),
                    .placeholders = decode_map<Variables>(fields["placeholders"])};
  if (!fields["git"].empty()) rules.git = fields["git"];
  for (const auto& [name, member] : stored_sets) {
    const Words words = decode_words(fields[name]);
    (rules.*member).insert(words.begin(), words.end());
  }
  return rules;
}

}  // namespace keyweir::workspace
