#include "proxy/http/http1_reader.hpp"

#include <fmt/core.h>

#include <random>

#include "support/catch.hpp"
#include "wire_reading.hpp"

using namespace keyweir;

namespace {

// All that a reader reports of `wire`, given in pieces of up to `most` bytes.
std::string reading_of(std::string_view wire, std::size_t most, std::mt19937& random,
                       const Limits& limits = {}) {
  return wire_reading::read_message(Http1Reader::for_request(limits), wire,
                                    [&] { return 1 + random() % most; })
      .to_string();
}

std::string response_of(const std::string& wire, bool answers_head = false) {
  return wire_reading::read_message(Http1Reader::for_response({}, answers_head), wire, [] { return 3; })
      .to_string();
}

std::string text_of(std::mt19937& random, std::string_view alphabet, std::size_t most) {
  std::string text(1 + random() % most, ' ');
  for (char& c : text) c = alphabet[random() % alphabet.size()];
  return text;
}

struct Sample {
  std::string wire;
  std::string reading;
};

Sample sample_request(std::mt19937& random) {
  const std::string target = "/" + text_of(random, "ab/%2?&=", 12);
  Sample sample{fmt::format("POST {} HTTP/1.1\r\n", target), fmt::format("POST {} ", target)};
  const auto add_field = [&](const std::string& name, const std::string& value) {
    sample.wire += fmt::format("{}: {}\r\n", name, value);
    sample.reading += fmt::format("{}={};", name, value);
  };
  for (auto count = random() % 4; count > 0; --count) {
    const std::string name = "x-" + text_of(random, "aB-", 5);
    add_field(name, text_of(random, "aB,:\"\x80", 9));
  }
  const std::string body = text_of(random, "0a\r\n;", 40);
  const bool is_chunked = random() % 2 == 0;
  is_chunked ? add_field("Transfer-Encoding", "chunked")
             : add_field("Content-Length", std::to_string(body.size()));
  sample.wire += is_chunked ? "\r\n" : "\r\n" + body;
  sample.reading += "|" + body + "|";
  if (is_chunked) {
    for (std::size_t at = 0; at < body.size();) {
      const std::string chunk = body.substr(at, 1 + random() % 20);
      sample.wire += fmt::format("{:x}{}\r\n{}\r\n", chunk.size(), random() % 3 == 0 ? ";a=b" : "", chunk);
      at += chunk.size();
    }
    sample.wire += "0\r\n";
    if (random() % 2 == 0) add_field("x-sum", "1");
    sample.wire += "\r\n";
  }
  sample.wire += "GET /next";
  sample.reading += "|GET /next";
  return sample;
}

}  // namespace

TEST_CASE("a request is read whole and no further, however it is split") {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    const Sample sample = sample_request(random);
    CAPTURE(sample.wire);
    for (const std::size_t most : {1, 7, 100'000})
      REQUIRE(reading_of(sample.wire, most, random) == sample.reading);
  }
}

TEST_CASE("a damaged request has one outcome, however it is split") {
  std::mt19937 random(2);
  int refused = 0;
  for (int round = 0; round < 4000; ++round) {
    std::string wire = sample_request(random).wire;
    const std::string damage = text_of(random, std::string_view("\r\n \t:;0f\0\x7f", 10), 2);
    const std::size_t place = random() % wire.size();
    wire.replace(place, random() % 2, damage);
    wire += "\r\n\r\n";
    CAPTURE(wire);
    const std::string whole = reading_of(wire, 100'000, random);
    refused += whole == "bad_request 400" ? 1 : 0;
    for (const std::size_t most : {1, 7}) REQUIRE(reading_of(wire, most, random) == whole);
  }
  CHECK(refused > 1000);
}

TEST_CASE("a head of exactly the limit is read, and one byte more is not") {
  std::mt19937 random(3);
  const auto head_of = [](std::size_t size) {
    const std::string frame = "GET / HTTP/1.1\r\nx: \r\n\r\n";
    return std::string(frame).insert(frame.size() - 4, size - frame.size(), 'a');
  };
  for (const std::size_t most : {1, 50, 100'000}) {
    CHECK(reading_of(head_of(300), most, random, {.head_bytes = 300}).starts_with("GET / x=aaa"));
    CHECK(reading_of(head_of(301), most, random, {.head_bytes = 300}) == "too_large 431");
  }
}

TEST_CASE("framing that recipients disagree on is refused in a request and in a response") {
  const std::string chunked = "Transfer-Encoding: chunked\r\n\r\n";
  for (const std::string& rest : std::vector<std::string>{
           "Content-Length: +1\r\n\r\na",
           "Content-Length: 1,2\r\n\r\nab",
           "Content-Length: 1,\r\n\r\na",
           "Content-Length:\r\n\r\n",
           "Content-Length: 18446744073709551616\r\n\r\n",
           "Content-Length : 1\r\n\r\na",
           "Content-Length: 5\r\n" + chunked + "0\r\n\r\n",
           "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
           "Transfer-Encoding: chunked\r\n" + chunked + "0\r\n\r\n",
           "A: b\rC: d\r\n\r\n",
           chunked + "0x1\r\na\r\n0\r\n\r\n",
           chunked + "-1\r\n",
           chunked + "10000000000000000\r\n",
           chunked + "1;a\nb\r\na\r\n0\r\n\r\n",
           chunked + "1\r\nab\r\n0\r\n\r\n",
           chunked + "0\r\nContent-Length: 1\r\n\r\n",
       }) {
    CAPTURE(rest);
    std::mt19937 random(4);
    CHECK(reading_of("POST / HTTP/1.1\r\n" + rest, 7, random) == "bad_request 400");
    CHECK(response_of("HTTP/1.1 200 OK\r\n" + rest) == "upstream_protocol 502");
  }
}

TEST_CASE("what is only untidy is refused in a request, and tidied in a response") {
  const std::string chunked = "Transfer-Encoding: chunked\r\n\r\n";
  for (const auto& [untidy, tidy] : std::vector<std::pair<std::string, std::string>>{
           {"A: b\r\n\tc\r\n\r\n", "A: b c\r\n\r\n"},
           {"A : b\r\n\r\n", "A: b\r\n\r\n"},
           {"A: b\n\r\n", "A: b\r\n\r\n"},
           {chunked + " 1\r\na\r\n0\r\n\r\n", chunked + "1\r\na\r\n0\r\n\r\n"},
           {chunked + "1 \r\na\r\n0\r\n\r\n", chunked + "1\r\na\r\n0\r\n\r\n"},
       }) {
    CAPTURE(untidy);
    std::mt19937 random(5);
    CHECK(reading_of("POST / HTTP/1.1\r\n" + untidy, 7, random) == "bad_request 400");
    CHECK(response_of("HTTP/1.1 200 OK\r\n" + untidy) == response_of("HTTP/1.1 200 OK\r\n" + tidy));
  }
}

TEST_CASE("a response ends where its status, its request and its fields say") {
  CHECK(response_of("HTTP/1.1 200\r\ncontent-length: 1, 1\r\n\r\nab") == "200  content-length=1, 1;|a||b");
  CHECK(response_of("HTTP/1.0 404 Not Found\r\n\r\nab") == "404 Not Found |ab||");
  CHECK(response_of("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nab", true) ==
        "200 OK Content-Length=1;|||ab");
  for (const std::string status : {"103", "204", "304"}) {
    CHECK(response_of("HTTP/1.1 " + status + " x\r\nContent-Length: 1\r\n\r\nab") ==
          status + " x Content-Length=1;|||ab");
  }
  for (const std::string line :
       {"HTTP/1.1 20 OK", "HTTP/1.1 099 OK", "HTTP/1.1  200", "HTTP/2 200", "ICY 200"})
    CHECK(response_of(line + "\r\n\r\n") == "upstream_protocol 502");
}
