// One query to the DNS responder.

#include "proxy/entry/dns.hpp"

#include "proxy/entry/name_table.hpp"
#include "proxy/wire_reading.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace fuzz {
namespace {

constexpr std::size_t dns_header_bytes = 12;
constexpr std::size_t dns_answer_bytes = 16;

std::string question_for(const Host& name) {
  std::string question;
  for (const std::string_view label : split(name.text(), "."))
    question.append(1, static_cast<char>(label.size())).append(label);
  return question.append("\0\0\1\0\1", 5);
}

std::string_view check_dns(const std::string& query) {
  NameTable table;
  const auto address_of = [&](const Host& name) { return table.address_of(name, 4); };
  const auto reply = answer_dns(wire_reading::Arrived(query).view(), address_of);
  if (!reply) return "ignored";
  require(reply->size() >= dns_header_bytes && reply->starts_with(query.substr(0, 2)),
          "a reply has the query's id");
  require(!answer_dns(*reply, address_of), "a reply gets no reply");

  const bool has_answer = (*reply)[7] == 1;
  const std::string question =
      reply->substr(dns_header_bytes, reply->size() - dns_header_bytes - (has_answer ? dns_answer_bytes : 0));
  require(query.substr(dns_header_bytes).starts_with(question),
          "a reply adds only one address to the question");
  require((*reply)[5] == (question.empty() ? 0 : 1), "a reply counts its question");
  if (!has_answer) return ((*reply)[3] & 0x0f) == 0 ? "empty" : "refused";

  const std::vector<std::uint8_t> bytes(reply->end() - 4, reply->end());
  const IpAddress address(bytes);
  if (address.is_loopback()) {
    require(contains(to_lower(question), "\tlocalhost"), "only localhost is loopback");
    return "loopback";
  }
  require(classify(address) == AddressClass::non_public, "an answer leads nowhere by itself");
  require_same(question_for(table.name_of(Host(address))), to_lower(question),
               "the address gives back the name");
  return "answered";
}

const Registration dns_target("dns", check_dns);

}  // namespace
}  // namespace fuzz
