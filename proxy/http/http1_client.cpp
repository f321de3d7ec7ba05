#include <fmt/core.h>

#include "proxy/http/codecs.hpp"
#include "proxy/http/http1_reader.hpp"
#include "proxy/http/http1_writer.hpp"

namespace keyweir {
namespace {

using Event = Http1Reader::Event;
using Framing = Http1Writer::Framing;
using Retry = ResponseObserver::Retry;

// Stop using a connection a little before the origin has said that it will close it.
Duration reuse_time(const Fields& fields, Duration longest) {
  for (const std::string_view member : fields.list("Keep-Alive")) {
    const auto seconds = istarts_with(member, "timeout=") ? parse_number(member.substr(8)) : std::nullopt;
    if (seconds && *seconds < 86'400) return std::min(longest, Duration(*seconds * 750));
  }
  return longest;
}

// An HTTP/1.1 connection to an origin, and the stream of its present request.
class Http1Client final : public LoopOwned, public ClientConnection, Stream, Channel::Observer {
 public:
  Http1Client(std::unique_ptr<Channel> channel, Owner* owner)
      : runtime_(channel->runtime()),
        channel_(std::move(channel)),
        owner_(owner),
        idle_timer_(runtime_.loop, [this] { close(); }) {
    channel_->observe(*this);
    idle_timer_.set(runtime_.limits.idle_timeout);
  }

 private:
  struct Turn {
    ResponseObserver* observer = nullptr;
    std::unique_ptr<Http1Reader> reader;
    Http1Writer writer;
    Duration reuse_for{};
    bool is_head_request = false;
    bool asks_upgrade = false;
    bool awaits_continue = false;  // until it comes, or the body begins
    bool is_accepted = false;
    bool is_paused = false;
    bool has_heard = false;
    bool is_upgraded = false;
    bool has_response = false;  // whole
  };

  bool has_room(bool careful) const override {
    if (turn_.observer != nullptr) return false;
    // A new connection may still be sent TLS session tickets.
    return !careful || !(has_served_ ? channel_->is_socket_readable() : channel_->peer_has_closed());
  }

  StreamHandle<Stream> open(const RequestHead& head, ResponseObserver& observer) override {
    idle_timer_.clear();
    turn_.observer = &observer;
    turn_.is_head_request = head.method == "HEAD";
    turn_.asks_upgrade = head.fields.find("Upgrade").has_value();
    turn_.awaits_continue = head.fields.find("Expect").has_value();
    turn_.reader = Http1Reader::for_response(runtime_.limits, turn_.is_head_request);
    const Framing framing = head.body.is_unknown() ? Framing::chunked
                            : head.body.is_exact() ? Framing::length
                                                   : Framing::none;
    turn_.writer.write_head(*channel_, {head.method, " ", head.target, " HTTP/1.1"}, head.fields, framing,
                            head.body.bytes, head.fields.find("TE") ? "TE" : "");
    return StreamHandle<Stream>(this);
  }

  void disown() override {
    owner_ = nullptr;
    if (turn_.observer == nullptr) close();
  }

  std::size_t on_input(std::string_view bytes) override {
    std::size_t used = 0;
    // The end of a body that is all here is never held up, so no later call has to come for it.
    while (!has_left() && turn_.observer != nullptr && !turn_.has_response &&
           (!turn_.is_paused || (turn_.reader->is_done() && !turn_.is_upgraded))) {
      turn_.has_heard = true;
      if (turn_.is_upgraded) {
        if (used < bytes.size()) turn_.observer->on_data(bytes.substr(used));
        return bytes.size();
      }
      const Http1Reader::Step step = turn_.reader->next(bytes.substr(used));
      used += step.used;
      if (step.event == Event::need_more) return used;
      // Bytes after a response would be taken for the answer to someone else's request.
      if (step.event == Event::end && (used < bytes.size() || turn_.reader->is_untidy()))
        turn_.reuse_for = {};
      handle(step);
      const bool has_more_chunks = !has_left() && turn_.observer != nullptr && step.event == Event::data &&
                                   !turn_.reader->is_done() && used < bytes.size();
      if (has_more_chunks && channel_->should_yield()) return used;
    }
    if (has_left() || used == bytes.size() || (turn_.observer != nullptr && !turn_.has_response)) return used;
    fail({RefusalCode::upstream_protocol, "The origin sent more than its response."}, Retry::never);
    return used;
  }

  void handle(const Http1Reader::Step& step) {
    if (step.event == Event::head) return on_head();
    if (step.event == Event::data) return turn_.observer->on_data(step.data);
    if (step.event == Event::failed) return fail(Refusal(turn_.reader->failure), Retry::never);
    end_response();
  }

  void on_head() {
    ResponseHead head = std::move(turn_.reader->response);
    if (head.status == 101 && !turn_.asks_upgrade) {
      return fail({RefusalCode::upstream_protocol, "The origin switched protocols unasked."}, Retry::never);
    }
    if (head.is_interim()) {
      if (head.status == 100) turn_.awaits_continue = false;
      turn_.reader = Http1Reader::for_response(runtime_.limits, turn_.is_head_request);
    } else if (head.status == 101) {
      head.body = BodyLength::unknown();
      turn_.is_upgraded = true;
      turn_.writer.switch_to_raw();
    } else if (turn_.reader->keeps_alive && !turn_.asks_upgrade) {
      turn_.reuse_for = reuse_time(head.fields, runtime_.limits.idle_timeout);
    }
    turn_.is_accepted = head.is_success();
    turn_.observer->on_head(head);
  }

  void end_response() {
    turn_.has_response = true;
    Fields trailers = std::move(turn_.reader->trailers);
    turn_.observer->on_end(trailers);
  }

  void on_input_end() override {
    const bool ends_body = turn_.observer != nullptr && !turn_.has_response &&
                           (turn_.is_upgraded || turn_.reader->ends_at_close());
    const bool is_orderly = channel_->input_state() == Layer::State::ended;
    if (ends_body && is_orderly) end_response();
    if (has_left()) return;
    turn_.reuse_for = {};
    // An origin that has accepted a request may close its sending side, and still read the rest.
    const bool may_read_on = is_orderly && turn_.has_response && turn_.is_accepted && !turn_.awaits_continue;
    if (may_read_on && !channel_->has_lost_output()) return;
    fail(lost_origin(*channel_), has_served_ && !turn_.has_heard ? Retry::if_idempotent : Retry::never);
  }

  // Its answer may still be on the way.
  void on_output_lost() override {
    turn_.reuse_for = {};
    if (turn_.has_response) fail(lost_origin(*channel_), Retry::never);
  }

  void on_drained() override {
    if (turn_.observer != nullptr) turn_.observer->on_drained();
  }

  void fail(const Refusal& refusal, Retry retry) {
    turn_.reuse_for = {};
    turn_.observer != nullptr ? turn_.observer->on_failure(refusal, retry) : close();
  }

  void send_data(std::string_view bytes) override {
    if (!bytes.empty()) turn_.awaits_continue = false;
    turn_.writer.write_data(*channel_, bytes);
  }

  void send_end(const Fields& trailers) override {
    turn_.writer.write_end(*channel_, trailers);
    turn_.is_upgraded ? channel_->finish_output() : channel_->flush_unless_busy();
  }

  bool congested() const override { return channel_->congested(); }
  bool has_sent_all() const override { return turn_.writer.is_complete() && !channel_->has_lost_output(); }
  bool is_held_up() const override { return channel_->has_input_waiting(); }

  void pause(bool paused) override {
    turn_.is_paused = paused;
    channel_->hold(paused);
  }

  void release() override {
    const Turn finished = std::exchange(turn_, {});
    if (!finished.has_response || !finished.writer.is_complete()) {
      channel_->ignore();
      return retire();
    }
    if (finished.is_accepted && finished.writer.framing() != Framing::none)
      channel_->owe_output(channel_->written());
    if (owner_ == nullptr || finished.reuse_for == Duration::zero() || channel_->congested()) return close();
    has_served_ = true;
    channel_->hold(false);
    idle_timer_.set(finished.reuse_for);
    owner_->on_available();
  }

  void close() {
    if (has_left()) return;
    close_gracefully(std::move(channel_), false);
    retire();
  }

  void retire() {
    leave();
    if (Owner* owner = std::exchange(owner_, nullptr)) owner->on_retired();
  }

  Runtime& runtime_;
  std::unique_ptr<Channel> channel_;
  Owner* owner_;
  Timer idle_timer_;
  Turn turn_;
  bool has_served_ = false;
};

}  // namespace

ClientConnection& connect_http1(std::unique_ptr<Channel> channel, ClientConnection::Owner* owner) {
  EventLoop& loop = channel->runtime().loop;
  return loop.spawn<Http1Client>(std::move(channel), owner);
}

Refusal lost_origin(const Channel& channel) {
  if (channel.input_state() == Layer::State::tls_failed) {
    return {RefusalCode::upstream_tls, fmt::format("TLS with the origin failed: {}.", channel.problem())};
  }
  return {RefusalCode::upstream_protocol,
          "The origin closed the connection before its response was complete."};
}

}  // namespace keyweir
