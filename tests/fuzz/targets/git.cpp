// The body of a push, or of an LFS batch if it starts with `{`.

#include "policy/body_reading.hpp"
#include "providers/json.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace fuzz {
namespace {

using body_reading::actions_in;
using body_reading::Texts;

// As git's receive-pack reads its commands, for a body that was accepted.
Texts commands_git_would_run(std::string_view body) {
  Texts commands;
  std::vector<std::string> refs;
  bool has_options = false;
  for (std::size_t size = 0; (size = std::stoul(std::string(body.substr(0, 4)), nullptr, 16)) != 0;
       body.remove_prefix(size)) {
    std::string_view capabilities = body.substr(4, size - 4);
    if (capabilities.ends_with('\n')) capabilities.remove_suffix(1);
    std::string_view ref = take_until(capabilities, '\0');
    if (take_until(ref, ' ') == "shallow") continue;
    const bool deletes = take_until(ref, ' ').find_first_not_of('0') == std::string_view::npos;
    commands.insert((deletes ? "git delete " : "git push ") + refs.emplace_back(ref));
    has_options = has_options || contains(capabilities, "push-options");
    require(ref.starts_with("refs/") && !contains(ref, "..") && !contains(ref, "//"),
            "a ref has one spelling");
  }
  for (const std::string& ref : has_options ? refs : std::vector<std::string>())
    commands.insert("git options " + ref);
  return commands;
}

std::string_view check_lfs(const std::string& body) {
  const Texts actions = actions_in(BodyKind::git_lfs, {body});
  if (actions == body_reading::unreadable) return "unreadable";
  const Json batch = Json::parse(body).value();
  for (const auto& [key, value] : batch.entries()) {
    if (!iequals(key, "operation")) continue;
    require(actions == Texts{value.text() == "download" ? "git fetch" : "git push"},
            "no server finds another operation");
  }
  return "read";
}

std::string_view check_git(const std::string& body) {
  if (body.starts_with('{')) return check_lfs(body);
  Dice dice = dice_for(body);
  const Texts actions = actions_in(BodyKind::git_push, {body});
  for (const std::size_t piece : {std::size_t{1}, 2 + dice.below(90)})
    require(actions_in(BodyKind::git_push, {.body = body, .piece = piece}) == actions,
            "no split changes the refs");
  const Texts limited =
      actions_in(BodyKind::git_push, {.body = body, .piece = 7, .limit = dice.below(body.size() + 1)});
  require(limited == actions || limited == body_reading::unreadable, "the limit hides no ref");
  if (actions == body_reading::unreadable) return "unreadable";
  require(commands_git_would_run(body) == actions, "git would change the refs that were judged");
  return "read";
}

const Registration git_target("git", check_git);

}  // namespace
}  // namespace fuzz
