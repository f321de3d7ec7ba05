#pragma once

#include <fmt/core.h>

#include <functional>

#include "proxy/entry/socks.hpp"
#include "proxy/http/http1_reader.hpp"

// Gives bytes to a parser in pieces, as a connection would, and gathers all that it reports.
namespace wire_reading {

using namespace keyweir;

// In a block of their own, so that AddressSanitizer sees a look past what has arrived.
class Arrived {
 public:
  explicit Arrived(std::string_view bytes) : bytes_(bytes.begin(), bytes.end()) {}
  std::string_view view() const { return {bytes_.data(), bytes_.size()}; }

 private:
  std::vector<char> bytes_;
};

// `[USER:PASSWORD@]HOST:PORT REST`, a refusal's code, or `unfinished`.
inline std::string socks_outcome(std::string_view wire, std::size_t piece, bool needs_password = false) {
  SocksHandshake handshake(needs_password);
  std::string login;
  std::size_t used = 0;
  for (std::size_t arrived = 0; arrived < wire.size();) {
    arrived = std::min(wire.size(), arrived + piece);
    for (bool goes_on = true; goes_on;) {
      const Arrived input(wire.substr(used, arrived - used));
      const SocksHandshake::Step step = handshake.next(input.view());
      used += step.used;
      if (step.login) login = fmt::format("{}:{}@", step.login->user, step.login->password);
      if (step.refusal) return std::string(name_of(step.refusal->code));
      if (step.destination)
        return fmt::format("{}{} {}", login, step.destination->to_string(), wire.substr(used));
      goes_on = step.used > 0;
    }
  }
  return "unfinished";
}

inline std::string text_of(const Fields& fields) {
  std::string text;
  for (const Field field : fields) text += fmt::format("{}={};", field.name, field.value);
  return text;
}

struct Message {
  std::unique_ptr<Http1Reader> reader;
  Http1Reader::Event last = Http1Reader::Event::need_more;
  std::string body{};
  std::string_view rest{};  // of the wire

  bool is_whole() const { return last == Http1Reader::Event::end; }

  std::string to_string() const {
    if (last == Http1Reader::Event::failed)
      return fmt::format("{} {}", name_of(reader->failure.code), reader->failure.status);
    if (!is_whole()) return "unfinished";
    const RequestHead& request = reader->request;
    const ResponseHead& response = reader->response;
    const std::string head =
        response.status == 0
            ? fmt::format("{} {} {}", request.method, request.target, text_of(request.fields))
            : fmt::format("{} {} {}", response.status, response.reason, text_of(response.fields));
    return fmt::format("{}|{}|{}|{}", head, body, text_of(reader->trailers), rest);
  }
};

// The wire's end is the connection's.
inline Message read_message(std::unique_ptr<Http1Reader> reader, std::string_view wire,
                            const std::function<std::size_t()>& next_piece) {
  using Event = Http1Reader::Event;
  Message message{std::move(reader)};
  std::size_t used = 0;
  for (std::size_t arrived = 0; message.last != Event::end && message.last != Event::failed;) {
    if (message.last == Event::need_more && arrived == wire.size()) break;
    if (message.last == Event::need_more) arrived += std::min(wire.size() - arrived, next_piece());
    const Arrived input(wire.substr(used, arrived - used));
    const Http1Reader::Step step = message.reader->next(input.view());
    used += step.used;
    message.body += step.data;
    message.last = step.event;
  }
  if (message.last == Event::need_more && message.reader->ends_at_close()) message.last = Event::end;
  message.rest = wire.substr(used);
  return message;
}

}  // namespace wire_reading
