#include "providers/scrub/shared_patterns.hpp"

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
  const auto shared = std::make_shared<SharedPatterns>();
  std::shared_ptr<KnownValues> last;
  for (int number = 0; number < boxes; ++number) {
    shared->add(last = std::make_shared<KnownValues>());
    share_token(*last, number);
  }
  REQUIRE_FALSE(shared->is_ready());
  const auto built = std::make_shared<std::promise<void>>();
  const auto done = built->get_future();
  REQUIRE(shared->prepare([built] { built->set_value(); }));
  done.wait();
  CHECK(shared->is_ready());
  CHECK_FALSE(shared->current().recent);

  share_token(*last, boxes);
  const SharedPatterns::Layers layers = shared->current();
  CHECK(finds_token(layers.recent, boxes));
  for (int number = 0; number < boxes; ++number) {
    CHECK(finds_token(layers.built, number));
    CHECK_FALSE(finds_token(layers.recent, number));
  }
}

}  // namespace keyweir
