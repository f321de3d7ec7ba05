// The first bytes in a tunnel to db.test.

#include "proxy/entry/client_hello.hpp"

#include "tests/fuzz/fuzz.hpp"

namespace fuzz {
namespace {

using Verdict = HelloCheck::Verdict;

std::string_view take_bytes(std::string_view& bytes, std::size_t count) {
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(taken.size());
  return taken;
}

std::string_view take_counted(std::string_view& bytes, std::size_t length_bytes) {
  std::size_t size = 0;
  for (const char byte : take_bytes(bytes, length_bytes)) size = size << 8 | static_cast<unsigned char>(byte);
  return take_bytes(bytes, size);
}

// Every name that a server which checks nothing could find.
std::vector<std::string> lenient_server_names(std::string_view wire) {
  std::string handshake;
  while (!wire.empty()) {
    const bool is_handshake = take_bytes(wire, 3).starts_with('\x16');
    const std::string_view record = take_counted(wire, 2);
    if (is_handshake) handshake += record;
  }
  std::string_view messages = handshake;
  // Servers skip an empty HelloRequest.
  while (messages.starts_with(std::string(4, '\0'))) messages.remove_prefix(4);
  take_bytes(messages, 1);
  std::string_view hello = take_counted(messages, 3);
  take_bytes(hello, 2 + 32);
  for (const std::size_t length_bytes : {1, 2, 1}) take_counted(hello, length_bytes);
  std::vector<std::string> names;
  for (std::string_view extensions = take_counted(hello, 2); !extensions.empty();) {
    const bool is_server_name = take_bytes(extensions, 2) == std::string(2, '\0');
    std::string_view extension = take_counted(extensions, 2);
    take_bytes(extension, 2);
    while (is_server_name && !take_bytes(extension, 1).empty())
      names.emplace_back(take_counted(extension, 2));
  }
  return names;
}

Verdict verdict_on(const scrub_test::Pieces& pieces) {
  HelloCheck check(Host::parse("db.test").value());
  for (const std::string& piece : pieces) {
    if (const Verdict verdict = check.feed(piece); verdict != Verdict::need_more) return verdict;
  }
  return Verdict::need_more;
}

std::string_view check_client_hello(const std::string& wire) {
  const auto is_tls = starts_with_tls(wire);
  require(starts_with_tls(wire.substr(0, 2)) == is_tls && (is_tls || wire.size() < 2), "two bytes tell TLS");
  if (!is_tls.value_or(false)) return "not_tls";
  const Verdict verdict = verdict_on({wire});
  require(verdict_on(dice_for(wire).cut(wire)) == verdict, "no split changes the verdict");
  if (verdict == Verdict::agrees) {
    for (const std::string& name : lenient_server_names(wire))
      require(iequals(name, "db.test") || iequals(name, "db.test."), "no server finds another name");
  }
  return std::array{"unfinished", "agrees", "differs", "unreadable"}.at(static_cast<std::size_t>(verdict));
}

const Registration client_hello_target("client_hello", check_client_hello);

}  // namespace
}  // namespace fuzz
