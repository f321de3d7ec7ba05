#include "providers/models/response_meter.hpp"

#include "base/crypto/crypto.hpp"

namespace keyweir::models {
namespace {

constexpr std::string_view data_field = "data:";

std::size_t four_bytes_at(std::string_view bytes, std::size_t start) {
  std::size_t number = 0;
  for (const char byte : bytes.substr(start, 4)) number = number << 8 | static_cast<unsigned char>(byte);
  return number;
}

// Bedrock passes a model's own event on as `{"bytes":"BASE64"}`.
std::string unwrapped(std::string_view payload) {
  constexpr std::string_view start = R"({"bytes":")";
  if (!payload.starts_with(start)) return std::string(payload);
  payload.remove_prefix(start.size());
  return from_base64(payload.substr(0, payload.find('"'))).value_or("");
}

}  // namespace

ResponseMeter::ResponseMeter(const ResponseHead& head, bool hides_usage, std::function<void()> on_message)
    : on_message_(std::move(on_message)) {
  const std::string_view type = head.fields.find("Content-Type").value_or("");
  if (head.status == 101) {
    format_ = Format::websocket;
  } else if (auto decoder = Decoder::for_body(head.fields); !decoder) {
    format_ = Format::unreadable;
  } else {
    decoder_ = *std::move(decoder);
    if (istarts_with(type, "application/vnd.amazon.eventstream")) format_ = Format::aws_events;
    hides_usage_ = hides_usage && !decoder_ && istarts_with(type, "text/event-stream");
    if (hides_usage_) format_ = Format::events;
  }
}

std::string_view ResponseMeter::write(std::string_view bytes) {
  if (!decoder_) {
    const bool was_hiding = hides_usage_;
    shown_.clear();
    read(bytes);
    if (hides_usage_ && event_.size() > most_event_bytes) {
      shown_ += std::exchange(event_, {});
      hides_usage_ = false;
    }
    return was_hiding ? shown_ : bytes;
  }
  std::size_t decoded = 0;
  for (std::string_view rest = bytes;
       format_ != Format::unreadable && (!rest.empty() || decoder_->has_output());) {
    const auto text = decoder_->step(rest);
    if (!text || (decoded += text->size()) > most_decoded_at_once) {
      format_ = Format::unreadable;
    } else {
      read(*text);
    }
  }
  return bytes;
}

void ResponseMeter::read(std::string_view text) {
  // Not all hosts name the type of a stream.
  if (format_ == Format::unknown) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n"), text.size()));
    if (text.empty()) return;
    format_ = text.front() == '{' || text.front() == '[' ? Format::json : Format::events;
  }
  if (format_ == Format::json) usage_.write(text);
  if (format_ == Format::events) read_events(text);
  if (format_ == Format::aws_events) read_aws_events(text);
  if (format_ == Format::websocket) read_frames(text);
}

void ResponseMeter::read_events(std::string_view text) {
  while (!text.empty()) {
    const std::size_t end = text.find('\n');
    const std::string_view line = text.substr(0, end == std::string_view::npos ? end : end + 1);
    text.remove_prefix(line.size());
    if (hides_usage_) event_ += line;
    const std::string_view start = line.substr(0, data_field.size() - line_start_.size());
    line_start_ += start;
    if (line_start_ == data_field) usage_.write(line.substr(start.size()));
    if (end != std::string_view::npos) end_line();
  }
}

void ResponseMeter::end_line() {
  const std::string start = std::exchange(line_start_, {});
  if (start != "\n" && start != "\r\n") return;
  ++events_;
  if (!usage_.event().has_usage || usage_.event().has_choices) shown_ += event_;
  event_.clear();
  usage_.start_document();
}

// Each has its length, its headers' length and a checksum, then the headers, the payload and a checksum.
void ResponseMeter::read_aws_events(std::string_view text) {
  constexpr std::size_t prelude_bytes = 12;
  constexpr std::size_t framing_bytes = prelude_bytes + 4;
  std::string_view rest = event_.append(text);
  while (rest.size() >= prelude_bytes) {
    const std::size_t size = four_bytes_at(rest, 0);
    const std::size_t headers = four_bytes_at(rest, 4);
    if (size > most_event_bytes || size < headers + framing_bytes) format_ = Format::unreadable;
    if (format_ == Format::unreadable || rest.size() < size) break;
    ++events_;
    usage_.start_document();
    usage_.write(unwrapped(rest.substr(prelude_bytes + headers, size - headers - framing_bytes)));
    rest.remove_prefix(size);
  }
  event_.erase(0, event_.size() - rest.size());
}

void ResponseMeter::read_frames(std::string_view bytes) {
  while (!bytes.empty()) {
    const auto piece = frames_.step(bytes);
    if (!piece) {
      format_ = Format::unreadable;
      return;
    }
    usage_.write(piece->payload);
    if (!piece->ends_message) continue;
    on_message_();
    usage_.start_document();
  }
}

}  // namespace keyweir::models
