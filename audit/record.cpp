#include "audit/record.hpp"

#include <utility>

#include "base/char_set.hpp"
#include "base/target.hpp"
#include "base/text.hpp"
#include "base/text_builder.hpp"

namespace keyweir {
namespace {

void add_string(TextBuilder& line, std::string_view text) {
  static constexpr CharSet plain([](char c) { return c != '"' && c != '\\' && is_printable(c); });
  if (plain.has_all(text)) return line.add("\"", text, "\"");
  std::string escaped;
  append_json_string(escaped, text);
  line.add(escaped);
}

[[gnu::always_inline]] inline void add_text(TextBuilder& line, std::string_view label,
                                            std::string_view text) {
  line.add(label);
  text.empty() ? line.add("null") : add_string(line, text);
}

[[gnu::always_inline]] inline void add_number(TextBuilder& line, std::string_view label,
                                              std::uint64_t number) {
  line.add(label);
  line.add_number(number);
}

[[gnu::always_inline]] inline void add_nonzero(TextBuilder& line, std::string_view label,
                                               std::uint64_t number) {
  number == 0 ? line.add(label, "null") : add_number(line, label, number);
}

// Only what is a key in every origin's reading. A parameter with no `=` may be a bare token, one with `==`
// may be padded base64, and what follows a `;` may be the rest of a value.
void add_query_keys(TextBuilder& line, std::string_view query) {
  std::string_view separator;
  for (const QueryParameter& parameter : split_query(query)) {
    if (parameter.key == parameter.text || parameter.value == "=" || contains(parameter.key, ";")) continue;
    line.add(std::exchange(separator, ","));
    add_string(line, percent_decode(parameter.key));
  }
}

void add_details(TextBuilder& line, const AuditDetails& details) {
  if (!details.hint.empty()) add_text(line, R"(,"hint":)", details.hint);
  std::string_view before = R"(,"actions":[)";
  for (const std::string& action : details.actions) {
    line.add(std::exchange(before, ","));
    add_string(line, action);
  }
  if (!details.actions.empty()) line.add("]");
  if (!details.granted_by.empty()) add_text(line, R"(,"granted_by":)", details.granted_by);
  if (!details.address.empty()) add_text(line, R"(,"address":)", details.address);
}

}  // namespace

void append_json_line(std::string& out, const AuditRecord& record, std::string_view id_prefix) {
  thread_local TextBuilder kept_line;
  TextBuilder& line = kept_line;
  line.clear();
  line.add(R"({"time":")", format_time(record.time), R"(","event":")",
           record.event == AuditRecord::Event::open ? "open" : "done", R"(","id":")");
  add_number(line, id_prefix, record.sequence);
  add_text(line, R"(","sandbox":)", record.sandbox);
  record.allowed ? line.add(R"(,"verdict":"allow")") : line.add(R"(,"verdict":"deny")");
  add_text(line, R"(,"code":)", record.code);
  add_text(line, R"(,"rule":)", record.rule);
  add_text(line, R"(,"method":)", record.method);
  add_text(line, R"(,"scheme":)", record.scheme);
  add_text(line, R"(,"host":)", record.host);
  add_nonzero(line, R"(,"port":)", record.port);
  add_text(line, R"(,"path":)", record.path);
  line.add(R"(,"query_keys":[)");
  add_query_keys(line, record.query);
  add_text(line, R"(],"provider":)", record.provider);
  add_nonzero(line, R"(,"status":)", record.status);
  add_number(line, R"(,"bytes_up":)", record.bytes_up);
  add_number(line, R"(,"bytes_down":)", record.bytes_down);
  add_number(line, R"(,"duration_ms":)", record.duration.count());
  add_number(line, R"(,"scrubbed":)", record.scrubbed);
  if (record.details != nullptr) add_details(line, *record.details);
  line.add("}\n");
  out += line.view();
}

}  // namespace keyweir
