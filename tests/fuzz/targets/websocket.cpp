// What an origin sends after a WebSocket handshake. The same bytes are also sent as gRPC messages.

#include "tests/fuzz/fuzz.hpp"
#include "tests/fuzz/leaks.hpp"

namespace fuzz {
namespace {

constexpr std::string_view framed_secret = "madeup/secret+1";
constexpr unsigned final_frame = 0x80;
constexpr unsigned control_frame = 0x08;

struct Frame {
  unsigned kind;
  std::string_view header;
  std::string_view payload;
};

// The last may be cut short.
std::vector<Frame> frames_in(std::string_view wire, bool is_grpc) {
  std::vector<Frame> frames;
  while (wire.size() >= 2) {
    const int short_length = wire[1] & 0x7f;
    const std::size_t header_size = is_grpc ? 5 : short_length < 126 ? 2 : short_length == 126 ? 4 : 10;
    if (wire.size() < header_size) break;
    const std::string_view header = wire.substr(0, header_size);
    std::uint64_t length = 0;
    for (const char byte : header.substr(is_grpc || header_size == 2 ? 1 : 2))
      length = length << 8 | static_cast<unsigned char>(byte);
    frames.push_back({is_grpc ? final_frame : static_cast<unsigned char>(wire[0]), header,
                      wire.substr(header_size, length)});
    wire.remove_prefix(header_size + frames.back().payload.size());
  }
  return frames;
}

// Each control frame's payload and each message, as a client puts them together.
std::vector<std::string> messages_of(const std::vector<Frame>& frames) {
  std::vector<std::string> messages;
  std::string open;
  for (const Frame& frame : frames) {
    const bool is_control_frame = (frame.kind & control_frame) != 0;
    (is_control_frame ? messages.emplace_back() : open) += frame.payload;
    if (!is_control_frame && (frame.kind & final_frame) != 0) messages.push_back(std::exchange(open, {}));
  }
  messages.push_back(open);
  return messages;
}

std::string_view check_frames(const std::string& wire, bool is_grpc, Dice& dice) {
  static const auto patterns = make_secret_patterns(std::array{framed_secret});
  static const LeakFinder leaks(framed_secret);
  const auto received = [&](const scrub_test::Pieces& pieces) {
    scrub_test::Passage passage(patterns);
    passage.start({{"Content-Type", "application/grpc"}}, BodyLength::unknown(), is_grpc ? 200 : 101);
    return passage.send_each(pieces).end().box;
  };
  const scrub_test::Box whole = received({wire});
  const scrub_test::Box split = received(dice.cut(wire));
  require(whole.failure.has_value() == split.failure.has_value(), "no split changes the outcome");
  for (const scrub_test::Box* box : {&whole, &split}) {
    const auto sent = frames_in(std::string_view(wire).substr(0, box->body.size()), is_grpc);
    const auto got = frames_in(box->body, is_grpc);
    require(std::equal(sent.begin(), sent.end(), got.begin(), got.end(),
                       [](const Frame& a, const Frame& b) { return a.header == b.header; }),
            "the box gets the origin's own frames");
    const auto sent_messages = messages_of(sent);
    const auto got_messages = messages_of(got);
    for (std::size_t i = 0; i < got_messages.size(); ++i) {
      require(!leaks.finds_in(got_messages[i]), "no message holds a secret");
      if (!box->failure) leaks.require_scrubbed(sent_messages[i], got_messages[i]);
    }
  }
  if (whole.failure) return "refused";
  require(frames_in(whole.body, is_grpc).size() == frames_in(wire, is_grpc).size(), "no frame is kept back");
  return wire.starts_with(whole.body) ? "clean" : "scrubbed";
}

// The same messages in other fragments, with pings between them.
std::string refragmented(const std::string& wire, Dice& dice) {
  std::string result;
  for (const std::string& message : messages_of(frames_in(wire, false))) {
    unsigned opcode = 0x01;
    for (const std::string& piece : dice.cut(message)) {
      result += scrub_test::websocket_frame(std::exchange(opcode, 0), piece);
      if (dice.one_in(4)) result += scrub_test::websocket_frame(0x89, piece.substr(0, 125));
    }
    result += scrub_test::websocket_frame(final_frame | opcode, "");
  }
  return result;
}

std::string_view check_websocket(const std::string& wire) {
  Dice dice = dice_for(wire);
  const std::string_view as_grpc = check_frames(wire, true, dice);
  const std::string_view outcome = check_frames(wire, false, dice);
  if (outcome != "refused")
    require(check_frames(refragmented(wire, dice), false, dice) != "refused", "sound frames pass");
  return as_grpc == "scrubbed" ? as_grpc : outcome;
}

const Registration websocket_target("websocket", check_websocket);

}  // namespace
}  // namespace fuzz
