#include <fmt/core.h>
#include <openssl/ssl.h>

#include <map>
#include <random>

#include "proxy/entry/client_hello.hpp"
#include "proxy/entry/dns.hpp"
#include "proxy/entry/name_table.hpp"
#include "proxy/io/tls_context.hpp"
#include "support/catch.hpp"
#include "wire_reading.hpp"

using namespace keyweir;
using namespace std::string_literals;
using wire_reading::socks_outcome;

namespace {

Host named(std::string_view name) { return Host::parse(name).value(); }

std::string with_a_byte_changed(std::string bytes, std::mt19937& random) {
  const std::size_t place = random() % bytes.size();
  bytes[place] = static_cast<char>(random() % 2 == 0 ? random() % 8 : random());
  return bytes;
}

std::string client_hello_for(const char* server_name) {
  const SslContextPointer context = make_tls_context(TLS_client_method());
  const SslPointer ssl(SSL_new(context.get()));
  SSL_set_bio(ssl.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
  if (server_name != nullptr) SSL_set_tlsext_host_name(ssl.get(), server_name);
  SSL_connect(ssl.get());
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(SSL_get_wbio(ssl.get()), &bytes);
  return {bytes, static_cast<std::size_t>(size)};
}

// The same message in records of random sizes, which then arrive in other pieces.
HelloCheck::Verdict verdict_when_recut(const std::string& hello, std::mt19937& random) {
  std::string wire;
  for (std::size_t at = 5; at < hello.size();) {
    const std::string payload = hello.substr(at, 8 + random() % 200);
    wire += hello.substr(0, 3) + '\0' + static_cast<char>(payload.size()) + payload;
    at += payload.size();
  }
  HelloCheck check(named("db.test"));
  auto verdict = HelloCheck::Verdict::need_more;
  for (std::size_t at = 0; at < wire.size();) {
    REQUIRE(verdict == HelloCheck::Verdict::need_more);
    const std::string piece = wire.substr(at, 1 + random() % 64);
    verdict = check.feed(piece);
    at += piece.size();
  }
  return verdict;
}

}  // namespace

TEST_CASE("a SOCKS handshake has one outcome, however it is split or damaged") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"\5\1\0\5\1\0\3\10API.test\1\273rest"s, "api.test:443 rest"},
      {"\5\1\0\5\1\0\1\300\0\2\7\0\26rest"s, "192.0.2.7:22 rest"},
      {"\5\1\0\5\1\0\3\13other\0.test\1\273"s, "bad_host"},
      {"\5\1\0\5\2\0\1\300\0\2\7\0\26"s, "bad_request"},
  };
  std::mt19937 random(1);
  for (const auto& [wire, expected] : cases) {
    for (const std::size_t piece : {1, 3, 100}) CHECK(socks_outcome(wire, piece) == expected);
    for (int round = 0; round < 1000; ++round) {
      const std::string damaged = with_a_byte_changed(wire, random);
      REQUIRE(socks_outcome(damaged, 1) == socks_outcome(damaged, 100));
    }
  }
}

TEST_CASE("a ClientHello's name is found however it is cut into records") {
  std::mt19937 random(2);
  const std::vector<std::pair<const char*, HelloCheck::Verdict>> cases{
      {"DB.test", HelloCheck::Verdict::agrees},
      {nullptr, HelloCheck::Verdict::agrees},
      {"other.test", HelloCheck::Verdict::differs},
      {"db.test.other.test", HelloCheck::Verdict::differs},
  };
  for (const auto& [name, expected] : cases) {
    const std::string hello = client_hello_for(name);
    for (int round = 0; round < 30; ++round) REQUIRE(verdict_when_recut(hello, random) == expected);
  }
}

TEST_CASE("a DNS answer echoes its question and is never much longer") {
  const std::string query = "id\1\0\0\1\0\0\0\0\0\0\3API\4test\0\0\1\0\1"s;
  std::string asked;
  const auto address_of = [&](const Host& name) {
    asked = name.text();
    return IpAddress::parse("198.18.0.1").value();
  };
  CHECK(answer_dns(query, address_of).value().ends_with("\306\22\0\1"s));
  CHECK(asked == "api.test");

  std::mt19937 random(3);
  for (int round = 0; round < 5000; ++round) {
    std::string damaged = with_a_byte_changed(query, random);
    if (round % 4 == 0) damaged.resize(random() % query.size());
    const auto answer = answer_dns(damaged, address_of);
    if (!answer) continue;
    REQUIRE(answer->starts_with(damaged.substr(0, 2)));
    REQUIRE(
        damaged.substr(12).starts_with(answer->substr(12, answer->size() - ((*answer)[7] == 1 ? 28 : 12))));
    REQUIRE(answer->size() <= damaged.size() + 16);
    REQUIRE_FALSE(answer_dns(*answer, address_of));  // or two responders would talk for ever
  }
}

TEST_CASE("a synthetic address gives back its own name or none") {
  constexpr std::size_t most_names = 8;
  std::mt19937 random(4);
  NameTable table;
  std::map<std::string, std::string> name_by_address;
  std::list<std::pair<std::string, Host>> recent;
  for (int round = 0; round < 3000; ++round) {
    const Host name = named(fmt::format("n{}.test", random() % 20));
    const Host address(table.address_of(name, most_names));
    REQUIRE(name_by_address.emplace(address.text(), name.text()).first->second == name.text());
    recent.remove_if([&](const auto& entry) { return entry.first == name.text(); });
    recent.emplace_back(name.text(), address);
    if (recent.size() > most_names) {
      REQUIRE(table.name_of(recent.front().second) == recent.front().second);
      recent.pop_front();
    }
    for (const auto& [text, given] : recent) REQUIRE(table.name_of(given).text() == text);
  }
}
