#include "providers/scrub/blanker.hpp"

#include <fmt/core.h>

#include "rig.hpp"
#include "support/catch.hpp"
#include "support/trials.hpp"

namespace scrub_test {
namespace {

const std::vector<std::string> blanked_keys{"temp_clone_token", "secret", "k", "a/"};

std::string blanked(const Pieces& pieces) {
  Box box;
  const auto blanker = make_blanker(blanked_keys, nullptr, box);
  ResponseHead head{200, "", {}, BodyLength::unknown()};
  blanker->head(head);
  for (const std::string& piece : pieces) blanker->data(piece);
  return box.body;
}

// In any letter case, and with any of its characters escaped.
std::string spelled(Dice& dice, std::string_view key) {
  std::string text;
  for (const char c : dice.one_in(3) ? to_upper(key) : std::string(key)) {
    text += !dice.one_in(4) ? std::string(1, c) : c == '/' ? "\\/" : fmt::format("\\u{:04x}", int{c});
  }
  return text;
}

}  // namespace

TEST_CASE(
    "the members with a blanked key lose their text, and nothing else changes, however the JSON is cut") {
  for (unsigned seed = 0; seed < trials(1000); ++seed) {
    Dice dice(seed);
    std::string sent = "{";
    std::string expected = sent;
    for (int members = 0; members < 12; ++members) {
      const bool is_blanked = dice.one_in(3);
      const std::string& key = blanked_keys[dice.below(blanked_keys.size())];
      const std::string other = dice.text(1 + dice.below(dice.one_in(8) ? 300 : 9), "bcn");
      const std::string name = is_blanked ? key : dice.one_in(2) ? other + key : key + other;
      const std::string start =
          fmt::format("\"{}\"{}:{}\"", spelled(dice, name), dice.text(dice.below(2), " \n\t\r"),
                      dice.text(dice.below(2), " \n"));
      std::string value = dice.text(dice.below(dice.one_in(8) ? 600 : 30), "ekt: ");
      if (dice.one_in(3)) value.insert(dice.below(value.size() + 1), dice.one_in(2) ? R"(\\)" : R"(\")");
      sent += start + value + "\",";
      expected +=
          fmt::format("{}{},", start, is_blanked ? '"' + std::string(value.size(), ' ') : value + '"');
    }
    INFO("seed " << seed);
    REQUIRE(blanked({sent}) == expected);
    REQUIRE(blanked(dice.cut(sent)) == expected);
  }
}

}  // namespace scrub_test
