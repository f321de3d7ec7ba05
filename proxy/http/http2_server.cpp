#include <fmt/core.h>

#include "proxy/http/codecs.hpp"
#include "proxy/http/http2_session.hpp"

namespace keyweir {
namespace {

class RequestStream final : public Http2Stream, ServerStream {
 public:
  RequestStream(Http2Session& session, RequestHandler& handler)
      : Http2Stream(session, true), handler_(handler) {}

 private:
  // Takes the block's fields, method and path.
  static RequestHead head_of(Block& block, bool ends_stream) {
    const BodyLength body = announced_length(block.fields, ends_stream);
    RequestHead head{std::move(block.method), std::move(block.path), std::move(block.fields), body};
    if (const auto& authority = block.authority) {
      head.fields.remove_if(
          [&](const Field& field) { return field.name == "host" && iequals(field.value, *authority); });
      head.fields.add_first("Host", *authority);
    }
    std::string cookies;  // HTTP/2 may split what HTTP/1.1 must have on one line
    for (const Field field : head.fields) {
      if (field.name == "cookie") cookies.append(cookies.empty() ? "" : "; ").append(field.value);
    }
    if (!cookies.empty()) head.fields.set("cookie", cookies);
    return head;
  }

  std::optional<Refusal> fault_in(const Block& block, const RequestHead& head) const {
    if (block.is_too_large) {
      return Refusal{RefusalCode::too_large,
                     fmt::format("The request's head has more than {} bytes or {} fields.",
                                 runtime_.limits.head_bytes, runtime_.limits.head_fields)};
    }
    if (!head.target.starts_with('/')) return Refusal{RefusalCode::bad_request, "The request needs a :path."};
    if (!iequals(block.scheme, session_->channel().is_tls() ? "https" : "http")) {
      return Refusal{RefusalCode::authority_mismatch, "The request's :scheme is not its connection's."};
    }
    return std::nullopt;
  }

  void on_head_block(Block& block, bool ends_stream) override {
    RequestHead head = head_of(block, ends_stream);
    note_complete_head(head.body);
    is_head_request_ = head.method == "HEAD";
    if (const auto fault = fault_in(block, head)) {
      handler_.on_bad_request(*fault, head, StreamHandle<ServerStream>(this));
    } else {
      handler_.on_request(std::move(head), StreamHandle<ServerStream>(this));
    }
  }

  void on_cut_short(std::uint32_t /*error*/) override {
    if (has_head()) {
      if (problem_) request_observer_->on_bad_body(*problem_);
      if (!is_released_) request_observer_->on_client_gone();
      return;
    }
    handler_.on_bad_request({RefusalCode::bad_request, "The request is not valid HTTP/2."},
                            head_of(block_, true), nullptr);
    release();
  }

  void observe(RequestObserver& observer) override { observer_ = request_observer_ = &observer; }
  bool is_http2() const override { return true; }
  bool lacks_only_end() const override { return has_ended_with_head_; }

  void send_head(const ResponseHead& head) override {
    if (session_ == nullptr) return;
    const std::string status = std::to_string(head.status);
    NameValues fields;
    fields.add(":status", status);
    fields.add_fields(head.fields, head.body);
    if (head.is_interim()) {
      nghttp2_submit_headers(session_->get(), NGHTTP2_FLAG_NONE, id_, nullptr, fields.data(), fields.size(),
                             nullptr);
    } else {
      const bool has_body = head.body.kind != BodyLength::Kind::none && !is_head_request_;
      nghttp2_submit_response(session_->get(), id_, fields.data(), fields.size(), body_provider(has_body));
      has_ended_with_head_ = !has_body;
    }
    session_->send_soon();
  }

  RequestHandler& handler_;
  RequestObserver* request_observer_ = nullptr;
  bool is_head_request_ = false;
  bool has_ended_with_head_ = false;
};

class Http2Server final : public Http2Session {
 public:
  Http2Server(std::unique_ptr<Channel> channel, std::shared_ptr<RequestHandler> handler)
      : Http2Session(std::move(channel), true),
        handler_(std::move(handler)),
        goaway_timer_(runtime_.loop, [this] { send_goaway(); }) {
    idle_timer_.set(runtime_.limits.handshake_timeout);
    if (runtime_.draining) goaway_timer_.set(drain_grace);
  }

 private:
  // A client can make us start work and cancel it faster than the limit on open streams can bite.
  static constexpr double most_resets = 1000;
  static constexpr double resets_forgiven_per_second = 100;
  static constexpr Duration requests_in_flight_time{100};

  void on_new_stream(std::int32_t id) override {
    has_served_ = true;
    add(runtime_.loop.spawn<RequestStream>(*this, *handler_), id);
  }

  void on_stream_closed(std::uint32_t error) override {
    if (error == NGHTTP2_NO_ERROR) return;
    const std::chrono::duration<double> quiet =
        runtime_.loop.now() - std::exchange(last_reset_, runtime_.loop.now());
    resets_ = std::max(0.0, resets_ - quiet.count() * resets_forgiven_per_second) + 1;
    if (resets_ > most_resets) terminate(NGHTTP2_ENHANCE_YOUR_CALM);
  }

  void on_notice(Notice notice) override {
    if (notice != Notice::drain) return;
    goaway_timer_.set(has_served_ ? requests_in_flight_time : drain_grace);
    if (!has_served_) return;
    nghttp2_submit_shutdown_notice(get());
    send_soon();
  }

  void send_goaway() {
    nghttp2_submit_goaway(get(), NGHTTP2_FLAG_NONE, nghttp2_session_get_last_proc_stream_id(get()),
                          NGHTTP2_NO_ERROR, nullptr, 0);
    send_soon();
  }

  std::shared_ptr<RequestHandler> handler_;
  Timer goaway_timer_;
  double resets_ = 0;
  Deadline last_reset_;
  bool has_served_ = false;
};

}  // namespace

void serve_http2(std::unique_ptr<Channel> channel, std::shared_ptr<RequestHandler> handler) {
  EventLoop& loop = channel->runtime().loop;
  loop.spawn<Http2Server>(std::move(channel), std::move(handler));
}

}  // namespace keyweir
