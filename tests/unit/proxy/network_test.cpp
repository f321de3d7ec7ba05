#include "proxy/upstream/network.hpp"

#include <sys/resource.h>

#include <future>

#include "support/catch.hpp"

namespace keyweir {
namespace {

bool loads_roots(const Network& network) {
  const auto done = std::make_shared<std::promise<void>>();
  const auto loaded = done->get_future();
  const auto ticket = network.fetch_system_roots([done] { done->set_value(); });
  loaded.wait();
  return static_cast<bool>(ticket->outcome.value());
}

}  // namespace

TEST_CASE("a shortage of descriptors does not pass for a system with no roots") {
  const auto network = std::make_shared<const Network>(NetworkSettings(), Limits(), Path());
  rlimit usual{};
  REQUIRE(::getrlimit(RLIMIT_NOFILE, &usual) == 0);
  const rlimit none{0, usual.rlim_max};
  REQUIRE(::setrlimit(RLIMIT_NOFILE, &none) == 0);
  const bool has_loaded = loads_roots(*network);
  ::setrlimit(RLIMIT_NOFILE, &usual);
  CHECK_FALSE(has_loaded);
  CHECK_FALSE(network->has_system_roots());
  CHECK(loads_roots(*network));
  CHECK(network->has_system_roots());
}

}  // namespace keyweir
