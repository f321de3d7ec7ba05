#include "proxy/http/http1_reader.hpp"

#include <fmt/core.h>

#include <charconv>
#include <utility>

namespace keyweir {
namespace {

constexpr std::string_view crlf = "\r\n";
constexpr std::size_t most_leading_blank_bytes = 8;

constexpr bool is_blank(char c) { return c == ' ' || c == '\t'; }

// Unlike `trim`, it leaves a stray CR to be refused.
std::string_view without_blanks(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

// Whether a field says where the body ends or how its bytes are to be read.
bool settles_body(std::string_view name) {
  constexpr std::string_view coding = "encoding";
  return iequals(name, "Content-Length") || iequals(name, "Sec-WebSocket-Extensions") ||
         iequals(name.substr(name.size() - std::min(name.size(), coding.size())), coding);
}

// A length may be repeated, on one line or on several, if it is the same each time.
bool merge_lengths(std::string_view list, std::optional<std::uint64_t>& length) {
  for (;;) {
    const std::size_t comma = list.find(',');
    const auto number = parse_number(without_blanks(list.substr(0, comma)));
    if (!number || *number != length.value_or(*number)) return false;
    length = number;
    if (comma == std::string_view::npos) return true;
    list.remove_prefix(comma + 1);
  }
}

}  // namespace

std::unique_ptr<Http1Reader> Http1Reader::for_request(const Limits& limits) {
  return std::make_unique<Http1Reader>(Message::request, limits);
}

std::unique_ptr<Http1Reader> Http1Reader::for_response(const Limits& limits, bool without_body) {
  return std::make_unique<Http1Reader>(without_body ? Message::response_without_body : Message::response,
                                       limits);
}

Http1Reader::Step Http1Reader::next(std::string_view input) {
  for (std::size_t used = 0;;) {
    Step step = read_part(input.substr(used));
    const bool was_framing = step.event == Event::need_more && step.used > 0;
    step.used = used += step.used;
    if (!was_framing) return step;
  }
}

Http1Reader::Step Http1Reader::read_part(std::string_view input) {
  switch (part_) {
    case Part::start_line:
    case Part::head_fields:
      return read_head(input);
    case Part::counted_bytes:
      return read_bytes(input, Part::none);
    case Part::bytes_until_close:
      return {input.empty() ? Event::need_more : Event::data, input.size(), input};
    case Part::chunk_line:
      return read_chunk_line(input);
    case Part::chunk_bytes:
      return read_bytes(input, Part::chunk_end);
    case Part::chunk_end:
      return read_chunk_end(input);
    case Part::trailer_fields:
      return read_trailers(input);
    case Part::none:
      return {Event::end};
    case Part::unreadable:
      break;
  }
  return {Event::failed};
}

// Nothing is used until the whole head is there. Its first line is judged as soon as that is.
Http1Reader::Step Http1Reader::read_head(std::string_view input) {
  const bool is_request = message_ == Message::request;
  while (const auto line = next_line(input)) {
    if (part_ == Part::start_line) {
      fields_start_ = line_start_;
      if (line->empty() && is_request && line_start_ <= most_leading_blank_bytes) continue;
      if (!(is_request ? take_request_line(*line) : take_status_line(*line))) return {Event::failed};
      has_bare_status_line_ = has_bare_line_end_;
      part_ = Part::head_fields;
    } else if (line->empty()) {
      const std::size_t size = std::exchange(line_start_, 0);
      scanned_ = 0;
      Fields& fields = is_request ? request.fields : response.fields;
      const bool is_sound =
          take_fields(input.substr(0, line->data() - input.data()).substr(fields_start_), fields) &&
          settle_body(fields, is_request ? request.body : response.body) && settle_persistence(fields);
      return is_sound ? Step{Event::head, size} : Step{Event::failed};
    }
  }
  const std::string_view first = input.substr(std::min(line_start_, input.size()), 1);
  if (part_ == Part::start_line && !first.empty() && first != "\r" && !is_token(first))
    fail("it is not HTTP");
  return wait_for_line(input);
}

// Extensions are dropped, so their form matters only as far as it could hide a line's end.
Http1Reader::Step Http1Reader::read_chunk_line(std::string_view input) {
  auto line = next_line(input);
  if (!line) return wait_for_line(input);
  if (message_ != Message::request && *line != without_blanks(*line)) {
    is_untidy_ = true;
    line = without_blanks(*line);
  }
  const auto [digits_end, error] =
      std::from_chars(line->data(), line->data() + line->size(), bytes_left_, 16);
  const std::string_view rest = line->substr(digits_end - line->data());
  if (error != std::errc() || !is_field_value(rest) ||
      !(rest.empty() || (without_blanks(rest).starts_with(';') && !has_bare_line_end_))) {
    fail("a chunk's size is malformed");
    return {Event::failed};
  }
  part_ = bytes_left_ > 0 ? Part::chunk_bytes : Part::trailer_fields;
  scanned_ = 0;
  return {Event::need_more, std::exchange(line_start_, 0)};
}

Http1Reader::Step Http1Reader::read_chunk_end(std::string_view input) {
  // After a size line that ended in CRLF, a bare LF could be the end of a chunk that is a byte short.
  if (has_bare_line_end_ && input.starts_with('\n')) {
    part_ = Part::chunk_line;
    return {Event::need_more, 1};
  }
  if (!crlf.starts_with(input.substr(0, crlf.size()))) {
    fail("a chunk is longer than it said");
    return {Event::failed};
  }
  if (input.size() < crlf.size()) return {Event::need_more};
  part_ = Part::chunk_line;
  return {Event::need_more, crlf.size()};
}

Http1Reader::Step Http1Reader::read_trailers(std::string_view input) {
  while (const auto line = next_line(input)) {
    if (!line->empty()) continue;
    if (!take_fields(input.substr(0, line->data() - input.data()), trailers)) return {Event::failed};
    if (trailers.find("Content-Length") || trailers.find("Transfer-Encoding")) {
      fail("a trailer gives a length");
      return {Event::failed};
    }
    part_ = Part::none;
    return {Event::end, line_start_};
  }
  return wait_for_line(input);
}

Http1Reader::Step Http1Reader::read_bytes(std::string_view input, Part following) {
  const std::string_view bytes = input.substr(0, bytes_left_);
  bytes_left_ -= bytes.size();
  if (bytes_left_ == 0) part_ = following;
  return {bytes.empty() ? Event::need_more : Event::data, bytes.size(), bytes};
}

std::optional<std::string_view> Http1Reader::next_line(std::string_view input) {
  const std::string_view allowed = input.substr(0, most_bytes_);
  const std::size_t end = allowed.find('\n', scanned_);
  scanned_ = end == std::string_view::npos ? allowed.size() : end + 1;
  if (end == std::string_view::npos) return std::nullopt;
  const std::size_t start = std::exchange(line_start_, scanned_);
  has_bare_line_end_ = end == start || input[end - 1] != '\r';
  if (!has_bare_line_end_) return input.substr(start, end - 1 - start);
  is_untidy_ = true;
  if (message_ != Message::request) return input.substr(start, end - start);
  fail("a line ends without a carriage return");
  return std::nullopt;
}

Http1Reader::Step Http1Reader::wait_for_line(std::string_view input) {
  if (part_ == Part::unreadable) return {Event::failed};
  if (input.size() <= most_bytes_) return {Event::need_more};
  if (part_ == Part::start_line || part_ == Part::head_fields) {
    const bool is_long_target = part_ == Part::start_line && message_ == Message::request;
    fail(fmt::format("its head is longer than {} bytes", most_bytes_), RefusalCode::too_large);
    if (is_long_target) failure.status = 414;
  } else {
    fail("a chunk's line or the trailers are too long");
  }
  return {Event::failed};
}

bool Http1Reader::take_request_line(std::string_view line) {
  const std::size_t first_space = line.find(' ');
  const std::size_t last_space = line.rfind(' ');
  const std::string_view method = line.substr(0, first_space);
  if (first_space == last_space || !is_token(method)) return fail("its first line is malformed");
  const std::string_view target = line.substr(0, last_space).substr(first_space + 1);
  if (target.empty() || !is_target_text(target)) return fail("its target is malformed");
  if (!take_version(line.substr(last_space + 1))) return false;
  request.method = method;
  request.target = target;
  return true;
}

// Some servers leave out the space before an empty reason.
bool Http1Reader::take_status_line(std::string_view line) {
  const std::string_view version = line.substr(0, line.find(' '));
  if (!take_version(version)) return false;
  line.remove_prefix(std::min(version.size() + 1, line.size()));
  const std::string_view digits = line.substr(0, line.find(' '));
  const std::uint64_t status = digits.size() == 3 ? parse_number(digits).value_or(0) : 0;
  if (status < 100) return fail("its status is unknown");
  line.remove_prefix(std::min(digits.size() + 1, line.size()));
  if (!is_field_value(line)) return fail("its reason holds a control byte");
  response.status = static_cast<unsigned>(status);
  response.reason = line;
  return true;
}

bool Http1Reader::take_version(std::string_view text) {
  is_http10 = text == "HTTP/1.0";
  return is_http10 || text == "HTTP/1.1" || fail("it is neither HTTP/1.1 nor HTTP/1.0");
}

// Each tidy line ends in CRLF. One that starts with white space, and so continues the last, has no name.
bool Http1Reader::take_fields(std::string_view lines, Fields& fields) {
  if (is_untidy_) return take_untidy_fields(lines, fields);
  for (const std::string_view all = lines; !lines.empty();) {
    const std::string_view line = lines.substr(0, lines.find('\n') - 1);
    lines.remove_prefix(line.size() + crlf.size());
    const std::string_view name = line.substr(0, line.find(':'));
    if (name.size() == line.size() || !is_token(name)) {
      if (message_ == Message::request) return fail("a field's name is malformed");
      is_untidy_ = true;
      fields = {};
      return take_untidy_fields(all, fields);
    }
    if (!add_field(name, line.substr(name.size() + 1), fields)) return false;
  }
  return true;
}

// Folded lines are joined, and a space before a colon is dropped.
bool Http1Reader::take_untidy_fields(std::string_view lines, Fields& fields) {
  constexpr std::string_view unsure = "a field that frames or encodes its body is malformed";
  std::string_view name;
  std::string value;
  while (!lines.empty()) {
    std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(line.size() + 1);
    const bool is_bare = !line.ends_with('\r');
    line.remove_suffix(is_bare ? 0 : 1);
    const std::string_view written = line.substr(0, line.find(':'));
    const std::string_view own_name = without_blanks(written);
    if (settles_body(own_name) && written != line &&
        (own_name != written || (is_bare && !has_bare_status_line_)))
      return fail(unsure);
    if (!line.empty() && is_blank(line.front()) && !name.empty()) {
      if (settles_body(name)) return fail(unsure);
      value.append(" ").append(without_blanks(line));
      continue;
    }
    if (written == line || !is_token(own_name) || is_blank(line.front()))
      return fail("a field's name is malformed");
    if (!name.empty() && !add_field(name, value, fields)) return false;
    name = own_name;
    value = without_blanks(line.substr(written.size() + 1));
  }
  return name.empty() || add_field(name, value, fields);
}

bool Http1Reader::add_field(std::string_view name, std::string_view value, Fields& fields) {
  value = without_blanks(value);
  if (!is_field_value(value)) return fail("a field's value holds a control byte");
  if (fields.size() == most_fields_) {
    return part_ == Part::trailer_fields
               ? fail("it has too many trailers")
               : fail(fmt::format("it has more than {} fields", most_fields_), RefusalCode::too_large);
  }
  fields.add(name, value);
  return true;
}

bool Http1Reader::settle_body(const Fields& fields, BodyLength& body) {
  std::optional<std::uint64_t> length;
  for (const Field field : fields) {
    if (iequals(field.name, "Content-Length") && !merge_lengths(field.value, length))
      return fail("its Content-Length is not one number");
  }
  const auto coding = fields.find("Transfer-Encoding");
  if (coding &&
      (is_http10 || length || !iequals(*coding, "chunked") || fields.count("Transfer-Encoding") > 1))
    return fail("Transfer-Encoding must be `chunked` alone, on HTTP/1.1, with no Content-Length");

  const bool is_request = message_ == Message::request;
  const bool is_bodiless =
      !is_request && (message_ == Message::response_without_body || response.status < 200 ||
                      response.status == 204 || response.status == 304);
  if (length && (!is_bodiless || *length == 0)) {
    body = BodyLength::exactly(*length);
    bytes_left_ = *length;
    part_ = *length > 0 ? Part::counted_bytes : Part::none;
  } else if (is_bodiless || (is_request && !coding)) {
    part_ = Part::none;
  } else {
    body = BodyLength::unknown();
    part_ = coding ? Part::chunk_line : Part::bytes_until_close;
  }
  return true;
}

bool Http1Reader::settle_persistence(const Fields& fields) {
  bool says_close = false;
  bool says_keep_alive = false;
  bool is_sound = true;
  const auto take = [&](std::string_view option) {
    is_sound = is_sound && is_token(option);
    says_close = says_close || iequals(option, "close");
    says_keep_alive = says_keep_alive || iequals(option, "keep-alive");
  };
  fields.for_each_member("Connection", take);
  fields.for_each_member("Proxy-Connection", take);
  if (!is_sound) return fail("its Connection field is malformed");
  keeps_alive = !says_close && (says_keep_alive || !is_http10) && !ends_at_close();
  return true;
}

bool Http1Reader::fail(std::string_view problem, RefusalCode code) {
  part_ = Part::unreadable;
  if (message_ == Message::request) {
    failure = {code, fmt::format("The request cannot be read: {}.", problem)};
  } else {
    failure = {RefusalCode::upstream_protocol,
               fmt::format("The origin's response cannot be read: {}.", problem)};
  }
  return false;
}

}  // namespace keyweir
