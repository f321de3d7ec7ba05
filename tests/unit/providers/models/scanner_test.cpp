#include <fmt/core.h>

#include <random>

#include "providers/models/call_judge.hpp"
#include "support/catch.hpp"

namespace keyweir {
namespace {

std::string model_of(std::string_view call, std::mt19937& random) {
  models::CallJudge judge(ModelApi::anthropic, {});
  while (!call.empty()) {
    const std::string_view piece = call.substr(0, 1 + random() % 300);
    judge.write(piece);
    call.remove_prefix(piece.size());
  }
  judge.finish();
  REQUIRE(!judge.refusal());
  return judge.facts().model;
}

}  // namespace

TEST_CASE("a string ends at its first quote that is not escaped, wherever blocks and pieces begin") {
  std::mt19937 random(5);
  constexpr std::array<std::string_view, 4> parts{"a", "source code", R"(\")", R"(\\)"};
  for (int round = 0; round < 3000; ++round) {
    std::string call = R"({"text":")";
    for (std::size_t count = random() % 60; count > 0; --count) call += parts.at(random() % parts.size());
    call += R"(","model":"found","text":")" + std::string(random() % 70, 'x') + R"("})";
    INFO(call);
    REQUIRE(model_of(call, random) == "found");
  }
}

TEST_CASE("a string that is wanted is unescaped, wherever in a block its escapes and its end fall") {
  std::mt19937 random(6);
  for (std::size_t before = 0; before < 50; ++before) {
    for (std::size_t after = 0; after < 50; ++after) {
      const std::string start(before, 'a');
      const std::string end(after, 'z');
      const std::string call =
          fmt::format(R"({{"model":"{}\"\u0041{}","text":"the rest of it"}})", start, end);
      REQUIRE(model_of(call, random) == fmt::format("{}\"A{}", start, end));
    }
  }
}

}  // namespace keyweir
