#include "cli/run/approval.hpp"

#include <fmt/format.h>

#include "base/crypto.hpp"
#include "base/text.hpp"
#include "base/user_files.hpp"
#include "cli/output.hpp"
#include "cli/prompt.hpp"
#include "policy/diff/diff.hpp"

namespace keyweir {
namespace {

Path approval_place(const Path& state, const Policy& policy, bool is_named) {
  const auto& sources = policy.sources();
  const auto first = std::find_if(sources.begin(), sources.end(),
                                  [](const PolicySource& each) { return !each.file.empty(); });
  const std::string name = to_hex(sha256(first == sources.end() ? "" : first->file.native())).substr(0, 32);
  return state / "approved" / (is_named ? name + ".named" : name);
}

std::string approval_line_start(const Path& file) { return percent_encode(file.native(), "/") + " "; }

// A line for each file: its path and its text.
std::string approval_text(const Policy& policy) {
  std::string text;
  for (const PolicySource& source : policy.sources()) {
    if (!source.file.empty()) text += approval_line_start(source.file) + to_base64(source.text) + "\n";
  }
  return text;
}

bool holds_approval_of(const Path& file, const Policy& policy) {
  const auto text = read_file(file);
  return text && *text == approval_text(policy);
}

void write_approval(const Path& file, const Policy& policy) {
  if (holds_approval_of(file, policy)) return;
  or_throw(make_private_folder(file.parent_path().parent_path()));
  or_throw(make_private_folder(file.parent_path()));
  or_throw(write_atomically(file, approval_text(policy), owner_only));
}

// Absent if there is none, or if it no longer loads, as after a provider was removed.
std::optional<Policy> approved_policy(const Path& record, const Locations& locations, const Config& config) {
  const auto text = read_file(record);
  if (!text) return std::nullopt;
  const auto lines = split(*text, "\n");
  const auto read_approved = [&](const Path& name, bool /*included*/) -> Result<PolicySource> {
    const Path file = policy_file_of(name);
    const std::string start = approval_line_start(file);
    for (const std::string_view line : lines) {
      if (line.starts_with(start))
        return PolicySource{name, file, from_base64(line.substr(start.size())).value_or("")};
    }
    return Error{"it was not approved"};
  };
  try {
    return load_policy(locations, config, read_approved);
  } catch (const UserError&) {
    return std::nullopt;
  }
}

std::string whole_policy(const Policy& policy) {
  std::string text;
  for (const PolicySource& source : policy.sources()) {
    if (source.file.empty()) continue;
    text += printable(source.file.native()) + ":\n";
    // Blank lines could scroll a rule out of sight.
    for (const std::string_view line : split(without_byte_order_mark(source.text), "\r\n")) {
      if (!trim(line).empty()) text += "    " + printable(line) + "\n";
    }
  }
  const auto& providers = policy.providers();
  return text + (providers.empty() ? "It uses none of your tokens."
                                   : fmt::format("It uses your tokens for: {}.", fmt::join(providers, ", ")));
}

}  // namespace

bool can_ask_approval() { return has_terminal() && ::isatty(STDERR_FILENO) == 1; }

Path approval_file(const Locations& locations, const Policy& policy) {
  return approval_place(locations.state(), policy, locations.policy_is_named());
}

void record_approval(const Locations& locations, const Policy& policy) {
  write_approval(approval_file(locations, policy), policy);
}

std::string unapproved_part(const Locations& locations, const Config& config, const Policy& policy) {
  const Path record = approval_file(locations, policy);
  if (holds_approval_of(record, policy)) return {};
  const std::optional<Policy> approved = approved_policy(record, locations, config);
  if (!approved) return whole_policy(policy);
  constexpr std::size_t most_changes = 20;
  const Excess excess = excess_of(policy, *approved, WallClock::now());
  if (excess.proved_empty()) return {};
  // Nothing is approved unseen, so a list that is cut short comes with the whole.
  const bool is_cut = excess.changes.size() + excess.undecided.size() > most_changes;
  return fmt::format("{}{} allows more than when you approved it:\n{}",
                     is_cut ? whole_policy(policy) + "\n" : "", printable(locations.policy().native()),
                     describe(excess, most_changes));
}

void require_approval(const Locations& locations, const Config& config, const Policy& policy) {
  const std::string news = unapproved_part(locations, config, policy);
  if (news.empty()) return;
  tell_user(news);
  if (!can_ask_approval()) {
    throw UserError(
        fmt::format("{} was found in the workspace and is not approved; run `keyweir trust` here, or name it "
                    "with --policy",
                    printable(locations.policy().native())));
  }
  if (!ask_yes_or_no("Let boxes in this workspace do that?")) throw UserError("the policy was not approved");
  record_approval(locations, policy);
}

void carry_approval(const Path& state, const Policy& before, const Policy& after) {
  for (const bool is_named : {false, true}) {
    const Path file = approval_place(state, before, is_named);
    if (holds_approval_of(file, before)) write_approval(file, after);
  }
}

}  // namespace keyweir
