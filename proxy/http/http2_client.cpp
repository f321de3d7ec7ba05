#include <fmt/core.h>

#include "proxy/http/codecs.hpp"
#include "proxy/http/http2_session.hpp"

namespace keyweir {
namespace {

class ResponseStream final : public Http2Stream {
 public:
  ResponseStream(Http2Session& session, ResponseObserver& observer, bool is_reused)
      : Http2Stream(session, false), response_observer_(observer), is_reused_(is_reused) {
    observer_ = &observer;
  }

  void start(const RequestHead& head) {
    is_head_request_ = head.method == "HEAD";
    // A stream of events would keep a large window for as long as it lasts, and never use it.
    expects_download_ = head.method == "GET" && ReceiveWindow::is_far(session_->round_trip()) &&
                        !contains(head.fields.find("Accept").value_or(""), "text/event-stream");
    NameValues fields;
    fields.add(":method", head.method);
    fields.add(":scheme", session_->channel().is_tls() ? "https" : "http");
    fields.add(":authority", head.fields.find("Host").value_or(""));
    fields.add(":path", head.target);
    fields.add_fields(head.fields, head.body);
    const std::int32_t id = nghttp2_submit_request(session_->get(), nullptr, fields.data(), fields.size(),
                                                   body_provider(!head.body.is_empty()), nullptr);
    if (id < 0) throw std::bad_alloc();  // `has_room` has ruled out the other causes
    session_->add(*this, id);
    session_->send_soon();
  }

 private:
  void on_head_block(Block& block, bool ends_stream) override {
    if (is_released_) return;
    has_heard_ = true;
    if (block.is_too_large) {
      problem_ = {RefusalCode::upstream_protocol, "The head of the origin's response is too large."};
      return reset(NGHTTP2_ENHANCE_YOUR_CALM);
    }
    if (block.status < 100 || block.status > 999) return reset(NGHTTP2_PROTOCOL_ERROR);
    ResponseHead head;
    head.status = static_cast<unsigned>(block.status);
    head.fields = std::move(block.fields);
    if (!head.is_interim()) {
      const bool has_no_body = is_head_request_ || head.status == 204 || head.status == 304;
      head.body = announced_length(head.fields, ends_stream || has_no_body);
      if (ends_stream) head.body = {};
      note_complete_head(head.body);
      is_accepted_ = head.is_success();
    }
    response_observer_.on_head(head);
  }

  void on_cut_short(std::uint32_t error) override {
    if (problem_) return response_observer_.on_failure(*problem_, ResponseObserver::Retry::never);
    if (session_ != nullptr && session_->is_lost()) {
      const ResponseObserver::Retry retry =
          is_reused_ && !has_heard_ ? ResponseObserver::Retry::if_idempotent : ResponseObserver::Retry::never;
      return response_observer_.on_failure(lost_origin(session_->channel()), retry);
    }
    response_observer_.on_failure(
        {RefusalCode::upstream_protocol,
         fmt::format("The origin's HTTP/2 stream ended early with {}.", nghttp2_http2_strerror(error))},
        error == NGHTTP2_REFUSED_STREAM && !has_heard_ ? ResponseObserver::Retry::always
                                                       : ResponseObserver::Retry::never);
  }

  ResponseObserver& response_observer_;
  bool is_reused_;
  bool is_head_request_ = false;
  bool has_heard_ = false;
};

class Http2Client final : public Http2Session, public ClientConnection {
 public:
  Http2Client(std::unique_ptr<Channel> channel, Owner* owner)
      : Http2Session(std::move(channel), false), owner_(owner) {
    idle_timer_.set(runtime_.limits.idle_timeout);
  }

 private:
  std::size_t most_streams() const {
    return std::min<std::size_t>(
        runtime_.limits.streams,
        nghttp2_session_get_remote_settings(get(), NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS));
  }

  bool has_room(bool careful) const override {
    if (stream_count() >= most_streams() || nghttp2_session_check_request_allowed(get()) == 0) return false;
    const bool should_be_silent = is_used_ && stream_count() == 0;
    return !careful || !(should_be_silent ? channel().is_socket_readable() : channel().peer_has_closed());
  }

  bool may_decline() const override { return true; }

  // Two more round trips are what another connection would cost.
  bool would_throttle(std::uint64_t bytes) const override {
    const std::uint64_t window =
        nghttp2_session_get_remote_settings(get(), NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE);
    return ReceiveWindow::is_far(round_trip()) && bytes > 2 * std::min(window, widest_connection_window_);
  }

  StreamHandle<Stream> open(const RequestHead& head, ResponseObserver& observer) override {
    auto& stream = runtime_.loop.spawn<ResponseStream>(*this, observer, std::exchange(is_used_, true));
    stream.start(head);
    return StreamHandle<Stream>(&stream);
  }

  void disown() override {
    owner_ = nullptr;
    if (stream_count() == 0) terminate(NGHTTP2_NO_ERROR);
  }

  void on_frame(const nghttp2_frame& frame) override {
    if (frame.hd.type == NGHTTP2_GOAWAY) on_closing();
    widest_connection_window_ = std::max<std::uint64_t>(
        widest_connection_window_, std::max(0, nghttp2_session_get_remote_window_size(get())));
  }

  void on_stream_closed(std::uint32_t /*error*/) override {
    owner_ != nullptr ? owner_->on_available() : disown();
  }

  void on_closing() override {
    if (Owner* owner = std::exchange(owner_, nullptr)) owner->on_retired();
  }

  Owner* owner_;
  std::uint64_t widest_connection_window_ = NGHTTP2_INITIAL_CONNECTION_WINDOW_SIZE;
  bool is_used_ = false;
};

}  // namespace

ClientConnection& connect_http2(std::unique_ptr<Channel> channel, ClientConnection::Owner* owner) {
  EventLoop& loop = channel->runtime().loop;
  return loop.spawn<Http2Client>(std::move(channel), owner);
}

}  // namespace keyweir
