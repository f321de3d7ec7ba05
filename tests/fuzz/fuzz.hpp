#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "providers/scrub/rig.hpp"

// A target is a function in targets/NAME.cpp, with its seeds in seeds/NAME.yaml.
namespace fuzz {

using namespace keyweir;
using scrub_test::Dice;

// Throws if an invariant is broken. Otherwise it says in a word what became of the input.
using Check = std::string_view (*)(const std::string& input);

struct Registration {
  Registration(std::string_view name, Check check);
};
Check find_check(std::string_view name);

struct Seed {
  std::string input;
  std::string outcome;
  std::string location;
};
struct SeedFile {
  std::vector<Seed> seeds;
  std::vector<std::string> words;
};
SeedFile load_seeds(std::string_view name);

void require(bool holds, std::string_view invariant);
void require_same(std::string_view a, std::string_view b, std::string_view invariant);

// An input's splits follow from its bytes, so a seed is only protocol, and a finding can be replayed.
Dice dice_for(std::string_view input);
// Removes the text up to the first `separator`, and that too.
std::string_view take_until(std::string_view& text, char separator);
bool is_printable_text(std::string_view text);

}  // namespace fuzz
