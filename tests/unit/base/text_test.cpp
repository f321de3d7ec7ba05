#include "base/text/text.hpp"

#include <random>

#include "base/crypto/crypto.hpp"
#include "base/time/time.hpp"
#include "support/catch.hpp"

using namespace keyweir;
using namespace std::chrono_literals;

TEST_CASE("encodings give back any bytes") {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string bytes(random() % 40, '\0');
    for (char& c : bytes) c = static_cast<char>(random());
    REQUIRE(percent_decode(percent_encode(bytes)) == bytes);
    REQUIRE(from_base64(to_base64(bytes)) == bytes);
    REQUIRE(from_base64(to_base64url(bytes)) == bytes);
  }
}

TEST_CASE("only ASCII's letters are the same in either case, at any place in a text") {
  for (unsigned pair = 0; pair < 0x10000; ++pair) {
    const auto x = static_cast<char>(pair >> 8);
    const auto y = static_cast<char>(pair);
    std::string a(1 + pair % 23, 'K');
    std::string b(a.size(), 'k');
    const std::size_t place = pair / 23 % a.size();
    a[place] = x;
    b[place] = y;
    if (iequals(a, b) != (to_lower(x) == to_lower(y))) FAIL(printable(a) << " and " << printable(b));
  }
  CHECK(icontains("/info/LFS/objects", "lfs"));
  CHECK_FALSE(icontains("/info/lf", "lfs"));
}

TEST_CASE("malformed encodings are told apart") {
  for (const char* text : {"%", "%4", "%4g", "%-1", "%+1", "a%%41"}) CHECK(has_bad_escape(text));
  CHECK(percent_decode("100%%2541") == "100%%41");
  for (const char* text : {"a", "ab=c", "ab c"}) CHECK_FALSE(from_base64(text));
}

TEST_CASE("a stranger's text stays text") {
  CHECK(printable("a\x1b[2J\r\n\xff") == "a%1B[2J%0D%0A%FF");
  std::string json;
  append_json_string(json, "\"\\\n\xc3");
  CHECK(json == R"("\"\\%0A%C3")");
}

TEST_CASE("durations need a unit and cannot overflow") {
  CHECK(parse_duration("250ms") == 250ms);
  CHECK(parse_duration("5 M") == 5min);
  for (const char* text : {"5", "-1s", "1.5s", "s", "99999999999999999d", "4000d"}) {
    CHECK_FALSE(parse_duration(text));
  }
  CHECK(format_duration(90s) == "90s");
  CHECK(format_time(WallClock::time_point(951'782'400'007ms)) == "2000-02-29T00:00:00.007Z");
}
