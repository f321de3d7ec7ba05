#pragma once

#include <string_view>

#include "base/http/message.hpp"
#include "proxy/io/channel.hpp"

namespace keyweir {

// Writes one HTTP/1.1 message. The framing is always its own, never a peer's.
class Http1Writer {
 public:
  enum class Framing : std::uint8_t {
    none,     // no body; a Content-Length field is only information
    length,   // Content-Length
    chunked,  //
    raw,      // until the connection closes
  };

  // `start_line` comes in pieces, with no line end. `connection` is the value of a Connection field to add,
  // if any.
  void write_head(Channel& channel, std::initializer_list<std::string_view> start_line, const Fields& fields,
                  Framing framing, std::uint64_t length, std::string_view connection);
  void write_data(Channel& channel, std::string_view bytes);
  void write_end(Channel& channel, const Fields& trailers);
  void switch_to_raw();

  Framing framing() const { return framing_; }
  // The peer has been sent a whole message.
  bool is_complete() const { return ended_ && left_ == 0; }
  // It has, but for a `write_end` that will write nothing.
  bool lacks_only_end() const {
    return !ended_ && left_ == 0 && (framing_ == Framing::none || framing_ == Framing::length);
  }

 private:
  Framing framing_ = Framing::none;
  std::uint64_t left_ = 0;
  bool ended_ = false;
};

std::string_view reason_phrase(unsigned status);

}  // namespace keyweir
