#include <deque>
#include <utility>

#include "providers/scrub/body.hpp"

namespace keyweir::scrub {
namespace {

constexpr std::size_t work_per_call = std::size_t{64} << 10;  // in bytes decoded
constexpr std::size_t work_per_byte_read = 4;
constexpr std::size_t work_per_step = 256;  // so that empty members and blocks count too
constexpr std::size_t most_bytes_without_text = std::size_t{1} << 20;

// The decoded text goes through the usual hold-back and is thrown away. Compressed bytes go out once all the
// text that they give has passed, with no secret in it.
class CompressedBody final : public Body {
 public:
  CompressedBody(const SecretPatterns& patterns, BodyLength length, std::unique_ptr<Decoder> decoder,
                 Output output)
      : Body(patterns, [](std::string_view /*decoded*/) {}),
        is_stream_(length.is_unknown()),
        decoder_(std::move(decoder)),
        output_(std::move(output)) {}

  Outcome write(std::string_view bytes) override {
    const bool must_queue = has_backlog();
    input_ += bytes;
    return must_queue ? Outcome() : work();
  }

  Outcome finish() override {
    if (!decoder_->hides_nothing() || decoder_->undecoded() > 0)
      return unreadable("its compressed body is cut short");
    return pass_cleared(Body::finish());
  }

  bool has_backlog() const override {
    return decoder_->has_output() || consumed_ < input_start_ + input_.size();
  }

  Outcome work() override {
    for (std::size_t done = 0; done < work_per_call && has_backlog();) {
      std::string_view input = input_from(consumed_);
      const std::size_t offered = input.size();
      const auto decoded = decoder_->step(input);
      if (!decoded) return unreadable(decoded.error().message);
      consumed_ += offered - input.size();
      decoded_ += decoded->size();
      done += work_per_byte_read * (offered - input.size()) + decoded->size() + work_per_step;
      if (Outcome outcome = require_clean(text().write(*decoded, false)); !outcome) return outcome;
      if (decoder_->hides_nothing()) mark_checkpoint();
    }
    if (Outcome outcome = pass_cleared({}); !outcome) return outcome;
    if (consumed_ - passed_ > most_bytes_without_text + 4 * patterns().reach()) {
      return unreadable("too much of its compressed body is not content");
    }
    return {};
  }

  bool waits_for_silence() const override { return is_stream_ && !has_backlog() && text().holds_bytes(); }
  Outcome on_silence() override { return pass_cleared(Body::on_silence()); }

  std::size_t memory() const override {
    return Body::memory() + decoder_->memory() + input_.capacity() + checkpoints_.size() * sizeof(Checkpoint);
  }

 private:
  // The first `compressed` bytes give the first `decoded` bytes and no more.
  struct Checkpoint {
    std::uint64_t compressed;
    std::uint64_t decoded;
  };

  std::string_view input_from(std::uint64_t offset) const {
    return std::string_view(input_).substr(offset - input_start_);
  }

  std::uint64_t start_of_seam() const {
    return passed_ - std::min<std::uint64_t>(passed_, patterns().reach());
  }

  void mark_checkpoint() {
    if (!checkpoints_.empty() && checkpoints_.back().decoded == decoded_) checkpoints_.pop_back();
    checkpoints_.push_back({consumed_ - decoder_->undecoded(), decoded_});
  }

  Outcome require_clean(Outcome of_text) const {
    if (hits() == 0) return of_text;
    return Refusal{
        RefusalCode::upstream_protocol,
        "The origin's compressed response holds a secret. Ask with `Accept-Encoding: identity` to get it "
        "with the secret overwritten."};
  }

  Outcome pass_cleared(Outcome of_text) {
    std::uint64_t cleared = passed_;
    for (; !checkpoints_.empty() && checkpoints_.front().decoded <= text().passed();
         checkpoints_.pop_front()) {
      cleared = std::max(cleared, checkpoints_.front().compressed);
    }
    const std::string_view bytes = input_from(passed_).substr(0, cleared - passed_);
    // In a gzip header, a skippable frame or metadata, none of which is decoded; also across two pieces.
    if (!bytes.empty()) find_aside(input_from(start_of_seam()).substr(0, cleared - start_of_seam()));
    if (Outcome outcome = require_clean(std::move(of_text)); !outcome) return outcome;
    if (!bytes.empty()) output_(bytes);
    passed_ = cleared;
    if (const std::uint64_t kept = start_of_seam(); kept - input_start_ > input_.size() / 2)
      input_.erase(0, kept - std::exchange(input_start_, kept));
    return {};
  }

  bool is_stream_;
  std::unique_ptr<Decoder> decoder_;
  Output output_;
  std::string input_;
  // Offsets in the compressed body.
  std::uint64_t input_start_ = 0;
  std::uint64_t passed_ = 0;
  std::uint64_t consumed_ = 0;

  std::uint64_t decoded_ = 0;
  std::deque<Checkpoint> checkpoints_;
};

}  // namespace

std::unique_ptr<Body> make_compressed_body(const SecretPatterns& patterns, BodyLength length,
                                           std::unique_ptr<Decoder> decoder, Output output) {
  return std::make_unique<CompressedBody>(patterns, length, std::move(decoder), std::move(output));
}

}  // namespace keyweir::scrub
