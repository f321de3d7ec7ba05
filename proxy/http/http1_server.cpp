#include "proxy/http/codecs.hpp"
#include "proxy/http/http1_reader.hpp"
#include "proxy/http/http1_writer.hpp"

namespace keyweir {
namespace {

using Event = Http1Reader::Event;
using Framing = Http1Writer::Framing;

// A refused body up to this size is read and dropped, which keeps the connection.
constexpr std::uint64_t most_bytes_to_skip = 65536;
// A plain client may close its sending side and still wait for the answer. It looks the same as one that
// left.
constexpr Duration half_close_timeout{2000};

// A box's HTTP/1 connection, and the stream of its present request.
class Http1Server final : public LoopOwned, ServerStream, Channel::Observer {
 public:
  Http1Server(std::unique_ptr<Channel> channel, std::shared_ptr<RequestHandler> handler)
      : runtime_(channel->runtime()),
        channel_(std::move(channel)),
        handler_(std::move(handler)),
        timer_(runtime_.loop, [this] { on_timeout(); }),
        advance_(runtime_.loop, [this] { on_input({}); }) {
    channel_->observe(*this);
    timer_.set(runtime_.draining ? drain_grace : runtime_.limits.handshake_timeout);
  }

 private:
  enum class Phase : std::uint8_t {
    head,
    body,
    awaiting_response,  // the request has been read, or cannot be read further
    skipping_body,
    upgraded,
    closed,
  };

  // What is known of the present request.
  struct Turn {
    std::unique_ptr<Http1Reader> reader;
    RequestObserver* observer = nullptr;
    Http1Writer writer;
    bool is_handed_out = false;
    bool is_paused = true;
    bool is_head_request = false;
    bool can_skip_body = false;
    bool has_responded = false;
    bool is_last = false;
    bool is_acknowledged = false;
  };

  std::size_t on_input(std::string_view bytes) override {
    if (phase_ == Phase::upgraded) {
      if (!bytes.empty()) turn_.observer->on_data(bytes);
      return bytes.size();
    }
    std::size_t used = 0;
    while (wants_input()) {
      if (!turn_.reader) {
        // Some clients end a body with a spare line end, which is no request yet.
        if (std::string_view("\r\n\r\n").starts_with(bytes.substr(used))) break;
        begin_turn();
      }
      // `advance_` comes with no bytes, and is only for an end that needs none.
      if (bytes.empty() && !turn_.reader->is_done()) break;
      const Http1Reader::Step step = turn_.reader->next(bytes.substr(used));
      used += step.used;
      if (step.event == Event::need_more) break;
      handle(step);
      if (phase_ != Phase::closed && used < bytes.size() && channel_->should_yield()) break;
    }
    const bool awaits_rest = phase_ != Phase::closed && turn_.reader && !turn_.reader->is_done();
    if (awaits_rest && !std::exchange(turn_.is_acknowledged, true)) channel_->acknowledge_now();
    update_hold();
    return used;
  }

  bool wants_input() const {
    // A client that pipelines and does not read gets no further.
    if (phase_ == Phase::head) return !channel_->congested();
    return phase_ == Phase::skipping_body ||
           ((phase_ == Phase::body || phase_ == Phase::upgraded) && !turn_.is_paused);
  }

  void update_hold() {
    if (phase_ != Phase::closed) channel_->hold(!wants_input());
  }

  void begin_turn() {
    turn_.reader = Http1Reader::for_request(runtime_.limits);
    if (has_served_) timer_.set(runtime_.limits.handshake_timeout);
  }

  void handle(const Http1Reader::Step& step) {
    if (step.event == Event::head) return on_head();
    if (step.event == Event::failed) return on_unreadable(turn_.reader->failure);
    if (phase_ == Phase::skipping_body) {
      if (step.event == Event::end) next_turn();
    } else if (step.event == Event::data) {
      turn_.observer->on_data(step.data);
    } else {
      phase_ = Phase::awaiting_response;
      turn_.observer->on_end(turn_.reader->trailers);
    }
  }

  void on_head() {
    RequestHead& head = turn_.reader->request;
    if (head.method == "CONNECT" && handler_->takes_connect() && head.body.is_empty()) {
      phase_ = Phase::closed;
      leave();
      return handler_->on_connect(head, std::move(channel_));
    }
    if (!turn_.reader->is_http10 && !head.fields.find("Host")) {
      return on_unreadable({RefusalCode::bad_request, "An HTTP/1.1 request needs a Host field."});
    }
    phase_ = Phase::body;
    turn_.is_last = !turn_.reader->keeps_alive;
    turn_.can_skip_body = !head.body.is_unknown() && head.body.bytes <= most_bytes_to_skip &&
                          (head.body.is_empty() || !head.fields.find("Expect"));
    auto stream = hand_out();
    handler_->on_request(std::move(head), std::move(stream));
  }

  StreamHandle<ServerStream> hand_out() {
    timer_.clear();
    turn_.is_handed_out = true;
    turn_.is_head_request = turn_.reader->request.method == "HEAD";
    return StreamHandle<ServerStream>(this);
  }

  void on_unreadable(const Refusal& refusal) {
    const Phase phase = std::exchange(phase_, Phase::awaiting_response);
    turn_.is_last = true;
    if (phase == Phase::head) return handler_->on_bad_request(refusal, turn_.reader->request, hand_out());
    if (phase == Phase::body) return turn_.observer->on_bad_body(refusal);
    close(true);
  }

  void on_input_end() override {
    const bool half_closed = !channel_->is_tls() && channel_->input_state() == Layer::State::ended;
    if (phase_ == Phase::head && turn_.reader) {
      on_unreadable({RefusalCode::bad_request, "The connection ended inside the request's head."});
    } else if (phase_ == Phase::upgraded) {
      Fields none;
      turn_.observer->on_end(none);
      if (phase_ != Phase::closed) timer_.set(half_close_timeout);
    } else if (phase_ == Phase::body && turn_.reader->is_done() && turn_.writer.is_complete()) {
      turn_.is_last = true;  // it has sent all and has its answer, so its end is told once the pause is over
    } else if (turn_.is_handed_out && half_closed &&
               (phase_ == Phase::awaiting_response || turn_.reader->is_done())) {
      turn_.is_last = is_half_closed_ = true;
      timer_.set(half_close_timeout);
    } else if (phase_ == Phase::head && channel_->is_tls() && channel_->is_socket_readable()) {
      // It has closed its socket too, so only a reset would answer our close_notify.
      channel_->flush();
      channel_->congested() ? close(false) : abort();
    } else {
      drop_client();
    }
  }

  void on_output_lost() override { drop_client(); }

  void on_timeout() {
    if (phase_ != Phase::head || !turn_.reader) return drop_client();
    on_unreadable({RefusalCode::bad_request, "The request's head did not arrive in time."});
  }

  void drop_client() {
    turn_.is_last = true;
    turn_.is_handed_out ? turn_.observer->on_client_gone() : close(false);
  }

  void on_drained() override {
    update_hold();
    if (turn_.is_handed_out) turn_.observer->on_drained();
  }

  void on_notice(Notice notice) override {
    // Closing at once would lose a request that is already on its way.
    if (notice == Notice::drain && phase_ == Phase::head && !turn_.reader) timer_.set(drain_grace);
  }

  void observe(RequestObserver& observer) override { turn_.observer = &observer; }

  void pause(bool paused) override {
    if (std::exchange(turn_.is_paused, paused) == paused) return;
    if (!paused && phase_ == Phase::body && turn_.reader->is_done()) advance_.run_soon();
    update_hold();
  }

  bool congested() const override { return channel_->congested(); }
  bool lacks_only_end() const override { return turn_.has_responded && turn_.writer.lacks_only_end(); }

  Framing framing_of(const ResponseHead& head) const {
    if (head.status == 101) return Framing::raw;
    if (head.status < 200 || head.status == 204 || head.status == 304 || turn_.is_head_request)
      return Framing::none;
    if (turn_.reader->is_http10) return head.body.is_unknown() ? Framing::raw : Framing::length;
    return head.body.is_unknown() || head.fields.find("Trailer") ? Framing::chunked : Framing::length;
  }

  void send_head(const ResponseHead& head) override {
    const bool is_http10 = turn_.reader->is_http10;
    if (head.is_interim() && is_http10) return;
    const Framing framing = framing_of(head);
    std::string_view connection;
    if (head.status == 101) {
      phase_ = Phase::upgraded;
      turn_.has_responded = turn_.is_last = true;
      update_hold();
    } else if (!head.is_interim()) {
      turn_.has_responded = true;
      const bool abandons_body = head.status >= 300 && !turn_.reader->is_done() && !turn_.can_skip_body;
      turn_.is_last = turn_.is_last || runtime_.draining || framing == Framing::raw || abandons_body;
      connection = turn_.is_last ? "close" : is_http10 ? "keep-alive" : "";
    }
    const std::string_view reason = head.reason.empty() ? reason_phrase(head.status) : head.reason;
    turn_.writer.write_head(*channel_, {"HTTP/1.1 ", std::to_string(head.status), " ", reason}, head.fields,
                            framing, head.body.bytes, connection);
  }

  void send_data(std::string_view bytes) override {
    if (is_half_closed_) timer_.set(runtime_.limits.idle_timeout);
    turn_.writer.write_data(*channel_, bytes);
  }

  void send_end(const Fields& trailers) override {
    if (is_half_closed_) timer_.clear();  // it waited for this, and its leaving no longer ends the request
    turn_.writer.write_end(*channel_, trailers);
    if (!turn_.is_last) channel_->flush_unless_busy();  // the last goes out with the close
  }

  void release() override {
    turn_.is_handed_out = false;
    if (!turn_.has_responded || !turn_.writer.is_complete()) return abort();
    if (turn_.is_last || runtime_.draining) return close(true);
    if (turn_.reader->is_done()) return next_turn();
    if (!turn_.can_skip_body) return close(true);
    phase_ = Phase::skipping_body;
    timer_.set(runtime_.limits.handshake_timeout);
    update_hold();
  }

  void next_turn() {
    turn_ = {};
    phase_ = Phase::head;
    has_served_ = true;
    timer_.set(runtime_.limits.idle_timeout);
    update_hold();
  }

  void close(bool linger) {
    phase_ = Phase::closed;
    close_gracefully(std::move(channel_), linger);
    leave();
  }

  // With no close_notify and no last chunk, and with a reset where the body has no framing to fall short of.
  void abort() {
    phase_ = Phase::closed;
    channel_->flush();
    if (turn_.has_responded && turn_.writer.framing() == Framing::raw) channel_->reset_on_close();
    channel_->ignore();
    leave();
  }

  Runtime& runtime_;
  std::unique_ptr<Channel> channel_;
  std::shared_ptr<RequestHandler> handler_;
  Timer timer_;
  Task advance_;
  Turn turn_;
  Phase phase_ = Phase::head;
  bool has_served_ = false;
  bool is_half_closed_ = false;
};

}  // namespace

void serve_http1(std::unique_ptr<Channel> channel, std::shared_ptr<RequestHandler> handler) {
  EventLoop& loop = channel->runtime().loop;
  loop.spawn<Http1Server>(std::move(channel), std::move(handler));
}

}  // namespace keyweir
