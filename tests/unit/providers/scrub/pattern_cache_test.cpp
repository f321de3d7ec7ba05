#include "providers/scrub/pattern_cache.hpp"

#include <fmt/core.h>

#include <future>

#include "providers/scrub/patterns.hpp"
#include "support/catch.hpp"

namespace keyweir {
namespace {

std::string token_of(int number) { return fmt::format("made-up-token-{:08}-of-a-box", number); }

void share_token(KnownValues& values, int number) {
  std::vector<Secret> parts;
  parts.emplace_back(token_of(number));
  values.share(values.add_fetched(std::move(parts)));
}

bool finds_token(const std::shared_ptr<const SecretPatterns>& patterns, int number) {
  return patterns && !patterns->find(token_of(number)).empty();
}

}  // namespace

TEST_CASE("a thread builds many boxes' patterns, and a caller only those of new values") {
  constexpr int boxes = 200;
  PatternCache::Sources sources;
  std::shared_ptr<KnownValues> last;
  for (int number = 0; number < boxes; ++number) {
    sources.insert(last = std::make_shared<KnownValues>());
    share_token(*last, number);
  }
  const auto shared = std::make_shared<PatternCache>(true, sources);
  REQUIRE_FALSE(shared->is_ready());
  const auto built = std::make_shared<std::promise<void>>();
  const auto done = built->get_future();
  REQUIRE(shared->prepare([built] { built->set_value(); }));
  done.wait();
  CHECK(shared->is_ready());

  share_token(*last, boxes);
  const auto patterns = shared->current();
  for (int number = 0; number <= boxes; ++number) CHECK(finds_token(patterns, number));
}

TEST_CASE("each of thousands of old values is found, and no other") {
  constexpr int count = 3000;
  std::vector<std::string> tokens(count);
  for (int number = 0; number < count; ++number) tokens[number] = token_of(2 * number);
  const auto patterns =
      std::make_shared<const SecretPatterns>(std::vector<std::string_view>(tokens.begin(), tokens.end()));
  for (int number = 0; number < 2 * count; ++number)
    REQUIRE(finds_token(patterns, number) == (number % 2 == 0));
}

TEST_CASE("a box's own patterns have values that are short or not shared") {
  const auto values = std::make_shared<KnownValues>();
  std::vector<Secret> parts;
  parts.emplace_back("made-up-9");
  values->add_captured(std::move(parts));
  for (const bool only_shared : {false, true}) {
    const auto cache = std::make_shared<PatternCache>(only_shared, PatternCache::Sources{values});
    const auto patterns = cache->current();
    CHECK((patterns && !patterns->find("made-up-9").empty()) == !only_shared);
  }
}

// Were the layers masked one after the other, a value that is part of a secret would hide the rest of it.
TEST_CASE("patterns that are added to others find what one set of them all would") {
  const std::array<std::string_view, 2> values{"made up secret with a known start", "known-start"};
  const std::string text = "<made up secret with a known start> known-start, made up secret";
  for (const std::string_view other : {values[1], values[0].substr(0, 14)}) {
    for (const auto& both : {std::array{values[0], other}, std::array{other, values[0]}}) {
      const SecretPatterns whole(both);
      const std::span<const std::string_view> parts(both);
      const SecretPatterns layered(parts.first(1), std::make_shared<SecretPatterns>(parts.last(1)));
      CHECK(scrub::masked(text, layered.find(text)) == scrub::masked(text, whole.find(text)));
      CHECK(layered.alphabet().kind() == whole.alphabet().kind());
      CHECK((layered.reach() == whole.reach() && layered.shortest() == whole.shortest()));
    }
  }
}

}  // namespace keyweir
