#include "providers/scrub/blanker.hpp"

#include "providers/scrub/alphabet.hpp"
#include "providers/scrub/body.hpp"
#include "providers/scrub/escapes.hpp"

namespace keyweir {
namespace {

using scrub::Block, scrub::load_block;

// Looks for `"KEY" : "` alone. Within a string its quotes would be escaped, so nothing else in the text need
// be understood, and nothing else can mislead it.
class JsonBlanker {
 public:
  explicit JsonBlanker(std::span<const std::string> keys) : keys_(keys) {
    for (const std::string& key : keys) {
      const auto last = static_cast<unsigned char>((key.empty() ? '"' : key.back()) | case_bit);
      if (std::none_of(endings_.begin(), endings_.end(),
                       [&](const Block& known) { return known[0] == last; }))
        endings_.push_back(Block{} + last);
    }
  }

  // Returns the text with its blanks, or nothing if it needs none.
  std::optional<std::string> edit(std::string_view text) {
    std::optional<std::string> edited;
    for (std::size_t at = 0; at < text.size(); ++at) {
      if (char c = text[at]; state_ != State::searching && step(c)) {
        if (c != text[at]) (edited ? *edited : edited.emplace(text))[at] = c;
        continue;
      }
      const std::size_t quote = std::min(text.find('"', skip_other_quotes(text, at)), text.size());
      skip_to_last_string(text, at, quote);
      since_quote_.append(text, at, std::min(quote - at, longest_key - since_quote_.size()));
      if (quote == text.size()) break;
      if (is_key()) state_ = State::before_colon;
      since_quote_.clear();
      at = quote;
    }
    return edited;
  }

  std::uint64_t hits() const { return hits_; }

 private:
  enum class State : std::uint8_t { searching, before_colon, before_value, value_start, value, escape };
  static constexpr std::size_t longest_key = 256;  // with its escapes, is a byte shorter
  static constexpr char case_bit = 0x20;
  static constexpr std::size_t longest_escape = 6;

  // Skips those that cannot end one of the keys, by the bytes on either side. JSON has a quote in each few
  // bytes.
  std::size_t skip_other_quotes(std::string_view text, std::size_t at) const {
    for (; at >= longest_escape && at + sizeof(Block) < text.size(); at += sizeof(Block)) {
      const char* bytes = text.data() + at;
      Block may_end_key = (load_block(bytes - 2) == '\\') | (load_block(bytes - longest_escape) == '\\');
      const Block before = load_block(bytes - 1) | case_bit;
      for (const Block& ending : endings_) may_end_key |= before == ending;
      const Block after = load_block(bytes + 1);
      may_end_key &= (load_block(bytes) == '"') & ((after == ':') | (after <= ' '));
      if (scrub::anywhere(may_end_key)) return at + scrub::first_set_lane(may_end_key);
    }
    return at;
  }

  // Moves `at` to just after the last quote before `end`, or as far as it matters.
  void skip_to_last_string(std::string_view text, std::size_t& at, std::size_t end) {
    const std::size_t from = std::max(at, end - std::min(end, longest_key));
    const std::size_t quote = text.substr(from, end - from).rfind('"');
    if (quote == std::string_view::npos) return;
    since_quote_.clear();
    at = from + quote + 1;
  }

  bool is_key() const {
    if (since_quote_.size() == longest_key) return false;
    return contains(since_quote_, "\\")
               ? is_among(scrub::unescape(since_quote_, scrub::Escaping::json), keys_)
               : is_among(since_quote_, keys_);
  }

  // False if `c` is no part of a member that is blanked.
  bool step(char& c) {
    if (state_ == State::before_colon || state_ == State::before_value) {
      if (c == ' ' || c == '\t' || c == '\r' || c == '\n') return true;
      const bool has_colon = state_ == State::before_value;
      state_ = c != (has_colon ? '"' : ':') ? State::searching
               : has_colon                  ? State::value_start
                                            : State::before_value;
      return state_ != State::searching;
    }
    const bool is_first = state_ == State::value_start;
    if (is_first && c != '"') ++hits_;
    state_ = state_ == State::escape ? State::value
             : c == '"'              ? State::searching
             : c == '\\'             ? State::escape
                                     : State::value;
    c = is_first ? '"' : ' ';
    return true;
  }

  std::span<const std::string> keys_;
  std::vector<Block> endings_;  // each key's last byte in every lane, with `case_bit` set
  State state_ = State::searching;
  std::string since_quote_;
  std::uint64_t hits_ = 0;
};

class Blanker final : public ResponseFilter {
 public:
  Blanker(std::span<const std::string> keys, Budget* budget, ResponseSink& next) : json_(keys), next_(next) {
    if (budget != nullptr) share_.emplace(*budget);
  }

  void head(ResponseHead& head) override {
    if (head.status == 206)
      return fail(scrub::unreadable("it is a part of some JSON; ask for it in one piece"));
    auto decoder = Decoder::for_body(head.fields);
    if (!decoder) return fail(scrub::unreadable(decoder.error().message));
    decoder_ = *std::move(decoder);
    for (const char* name : {"Content-MD5", "Content-Digest", "Repr-Digest", "Digest"})
      head.fields.remove(name);
    if (decoder_) {
      head.fields.remove("Content-Encoding");
      head.fields.remove("Content-Length");
      head.body = BodyLength::unknown();
    }
    next_.head(head);
  }

  void data(std::string_view bytes) override {
    if (closed_ || bytes.empty()) return;
    if (!decoder_) return pass(bytes);
    const bool must_queue = has_backlog();
    has_input_ = true;
    input_ += bytes;
    if (!must_queue) work();
  }

  void end(Fields& trailers) override {
    if (closed_) return;
    if (has_backlog()) {
      queued_trailers_ = trailers;
      return;
    }
    if (has_input_ && !decoder_->hides_nothing())
      return fail(scrub::unreadable("its compressed body is cut short"));
    closed_ = true;
    next_.end(trailers);
  }

  void fail(const Refusal& refusal) override {
    if (!std::exchange(closed_, true)) next_.fail(refusal);
  }

  bool has_backlog() const override {
    return !closed_ && decoder_ && (!input_.empty() || decoder_->has_output());
  }

  void work() override {
    constexpr int steps_per_call = 8;
    std::string_view rest = input_;
    for (int step = 0; step < steps_per_call && !closed_ && (!rest.empty() || decoder_->has_output());
         ++step) {
      const auto decoded = decoder_->step(rest);
      if (!decoded) return fail(scrub::unreadable(decoded.error().message));
      if (!decoded->empty()) pass(*decoded);
    }
    input_.erase(0, input_.size() - rest.size());
    if (share_ && !share_->try_set(decoder_->memory() + input_.size()))
      return fail({RefusalCode::overloaded,
                   "The proxy has no memory left to check the origin's response for secrets."});
    if (queued_trailers_ && !has_backlog()) end(*queued_trailers_);
  }

  bool waits_for_silence() const override { return false; }
  void on_silence() override {}
  std::uint64_t hits() const override { return json_.hits(); }

 private:
  // They may be in the decoders' shared buffer. No later filter decodes, since `head` removed the coding.
  void pass(std::string_view bytes) {
    const std::optional<std::string> edited = json_.edit(bytes);
    next_.data(edited ? *edited : bytes);
  }

  JsonBlanker json_;
  ResponseSink& next_;
  std::optional<Budget::Share> share_;
  std::unique_ptr<Decoder> decoder_;
  std::string input_;  // not yet decoded
  std::optional<Fields> queued_trailers_;
  bool has_input_ = false;
  bool closed_ = false;
};

}  // namespace

bool may_hold_json(const ResponseHead& head) {
  if (head.status < 200 || head.body.is_empty()) return false;
  const std::string_view type = head.fields.find("Content-Type").value_or("json");
  return icontains(type, "json") || icontains(type, "javascript") || istarts_with(type, "multipart/");
}

std::unique_ptr<ResponseFilter> make_blanker(std::span<const std::string> keys, Budget* buffered_bytes,
                                             ResponseSink& next) {
  return std::make_unique<Blanker>(keys, buffered_bytes, next);
}

}  // namespace keyweir
