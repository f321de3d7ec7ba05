#include "proxy/http/http2_session.hpp"

namespace keyweir {
namespace {

// Streams limit what is buffered. The connection's window is given back at once, so no stream can starve
// another.
constexpr std::int32_t connection_window = 1 << 30;
constexpr std::size_t least_sent_in_turn = std::size_t{64} << 10;
constexpr std::size_t most_queued_frames = 5000;
constexpr std::size_t frame_header_bytes = 9;
constexpr std::size_t most_block_piece_bytes = 64;
constexpr std::size_t field_overhead = 4;  // as if it were written in HTTP/1.1

std::string_view as_text(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace

struct Http2Session::Callbacks {
  static Http2Session& of(void* self) { return *static_cast<Http2Session*>(self); }

  static int begin_headers(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* self) {
    of(self).block_timer_.set(of(self).runtime_.limits.handshake_timeout);
    if (frame->headers.cat == NGHTTP2_HCAT_REQUEST) of(self).on_new_stream(frame->hd.stream_id);
    return 0;
  }

  static int header(nghttp2_session* /*session*/, const nghttp2_frame* frame, const std::uint8_t* name,
                    std::size_t name_size, const std::uint8_t* value, std::size_t value_size,
                    std::uint8_t /*flags*/, void* self) {
    Http2Stream* stream = of(self).find(frame->hd.stream_id);
    if (stream == nullptr) return 0;
    const Limits& limits = of(self).runtime_.limits;
    Http2Stream::Block& block = stream->block_;
    const bool is_pseudo = name[0] == ':';
    block.bytes += name_size + value_size + field_overhead;
    block.is_too_large = block.is_too_large || block.bytes > limits.head_bytes ||
                         (!is_pseudo && block.fields.size() == limits.head_fields);
    if (block.is_too_large) return 0;
    is_pseudo ? block.set_pseudo(as_text(name, name_size), as_text(value, value_size))
              : block.fields.add(as_text(name, name_size), as_text(value, value_size));
    return 0;
  }

  // Without this, nghttp2 would drop the field and let the rest through.
  static int invalid_header(nghttp2_session* /*session*/, const nghttp2_frame* /*frame*/,
                            const std::uint8_t* /*name*/, std::size_t /*name_size*/,
                            const std::uint8_t* /*value*/, std::size_t /*value_size*/, std::uint8_t /*flags*/,
                            void* /*self*/) {
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  }

  static int frame_received(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* self) {
    of(self).block_timer_.clear();
    if (frame->hd.type == NGHTTP2_SETTINGS && (frame->hd.flags & NGHTTP2_FLAG_ACK) != 0)
      of(self).note_settings_acknowledged();
    of(self).on_frame(*frame);
    Http2Stream* stream = of(self).find(frame->hd.stream_id);
    if (stream == nullptr || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)) return 0;
    const bool ends_stream = (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    if (frame->hd.type == NGHTTP2_HEADERS) stream->on_block_end(ends_stream);
    if (ends_stream && !stream->is_closing_) {
      stream->input_ended_ = true;
      stream->deliver();
    }
    return 0;
  }

  static int data(nghttp2_session* session, std::uint8_t /*flags*/, std::int32_t id,
                  const std::uint8_t* bytes, std::size_t size, void* self) {
    nghttp2_session_consume_connection(session, size);
    if (Http2Stream* stream = of(self).find(id)) stream->on_data(as_text(bytes, size));
    return 0;
  }

  static int stream_closed(nghttp2_session* /*session*/, std::int32_t id, std::uint32_t error, void* self) {
    Http2Session& session = of(self);
    Http2Stream* stream = session.find(id);
    if (stream == nullptr) return 0;
    if (stream->block_.bytes > 0 || !stream->has_head_) session.block_timer_.clear();
    session.streams_.erase(id);
    session.last_found_ = nullptr;
    if (session.streams_.empty()) session.idle_timer_.set(session.runtime_.limits.idle_timeout);
    stream->on_closed(error);
    session.on_stream_closed(error);
    return 0;
  }

  static ssize_t send(nghttp2_session* /*session*/, const std::uint8_t* bytes, std::size_t size,
                      int /*flags*/, void* self) {
    if (of(self).channel_->congested()) return NGHTTP2_ERR_WOULDBLOCK;
    of(self).channel_->write(as_text(bytes, size));
    return static_cast<ssize_t>(size);
  }

  static int send_data(nghttp2_session* /*session*/, nghttp2_frame* frame, const std::uint8_t* header,
                       std::size_t size, nghttp2_data_source* /*source*/, void* self) {
    Channel& channel = *of(self).channel_;
    if (channel.congested()) return NGHTTP2_ERR_WOULDBLOCK;
    Http2Stream* stream = of(self).find(frame->hd.stream_id);
    if (stream == nullptr) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    channel.write(as_text(header, frame_header_bytes));
    stream->write_frame(channel, size);
    // A hundred streams may have megabytes to encrypt between them.
    of(self).sent_in_turn_ += size;
    if (of(self).sent_in_turn_ < least_sent_in_turn || !of(self).runtime_.loop.is_slice_over()) return 0;
    of(self).send_task_.run_later();
    return NGHTTP2_ERR_PAUSE;
  }

  static int frame_sent(nghttp2_session* session, const nghttp2_frame* frame, void* self) {
    // nghttp2 answers a flood of resets with GOAWAY, but leaves the closing to us.
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR)
      of(self).is_failing_ = true;
    if (frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
      if (Http2Stream* opened = of(self).find(frame->hd.stream_id)) opened->on_request_head_sent();
    }
    const bool ends_stream = (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
                             (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    Http2Stream* stream = ends_stream ? of(self).find(frame->hd.stream_id) : nullptr;
    if (stream == nullptr) return 0;
    if (nghttp2_session_check_server_session(session) != 0) {
      stream->on_response_sent();
    } else {
      const bool is_head = frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
      stream->request_end_ = is_head ? 0 : of(self).channel_->written();
    }
    return 0;
  }

  // Such as a head too large to encode. nghttp2 would leave the stream open.
  static int frame_not_sent(nghttp2_session* /*session*/, const nghttp2_frame* frame, int error, void* self) {
    Http2Stream* stream = of(self).find(frame->hd.stream_id);
    if (stream != nullptr && error == NGHTTP2_ERR_FRAME_SIZE_ERROR) stream->reset(NGHTTP2_INTERNAL_ERROR);
    return 0;
  }

  static const nghttp2_session_callbacks* table() {
    static const Owned<nghttp2_session_callbacks, nghttp2_session_callbacks_del> callbacks([] {
      nghttp2_session_callbacks* made = nullptr;
      if (nghttp2_session_callbacks_new(&made) != 0) throw std::bad_alloc();
      nghttp2_session_callbacks_set_on_begin_headers_callback(made, begin_headers);
      nghttp2_session_callbacks_set_on_header_callback(made, header);
      nghttp2_session_callbacks_set_on_invalid_header_callback(made, invalid_header);
      nghttp2_session_callbacks_set_on_frame_recv_callback(made, frame_received);
      nghttp2_session_callbacks_set_on_data_chunk_recv_callback(made, data);
      nghttp2_session_callbacks_set_on_stream_close_callback(made, stream_closed);
      nghttp2_session_callbacks_set_send_callback(made, send);
      nghttp2_session_callbacks_set_send_data_callback(made, send_data);
      nghttp2_session_callbacks_set_on_frame_send_callback(made, frame_sent);
      nghttp2_session_callbacks_set_on_frame_not_send_callback(made, frame_not_sent);
      return made;
    }());
    return callbacks.get();
  }
};

Http2Session::Http2Session(std::unique_ptr<Channel> channel, bool is_server)
    : runtime_(channel->runtime()),
      idle_timer_(runtime_.loop, [this] { terminate(NGHTTP2_NO_ERROR); }),
      channel_(std::move(channel)),
      send_task_(
          runtime_.loop, [this] { send(); }, runtime_.time_share.get()),
      block_timer_(runtime_.loop, [this] { terminate(NGHTTP2_ENHANCE_YOUR_CALM); }),
      round_trip_(channel_->handshake_wait()),
      frame_left_(is_server ? NGHTTP2_CLIENT_MAGIC_LEN : 0) {
  nghttp2_option* made = nullptr;
  if (nghttp2_option_new(&made) != 0) throw std::bad_alloc();
  const Owned<nghttp2_option, nghttp2_option_del> options(made);
  nghttp2_option_set_no_auto_window_update(made, 1);
  nghttp2_option_set_no_closed_streams(made, 1);
  nghttp2_option_set_max_send_header_block_length(made, 4 * runtime_.limits.head_bytes + 65536);

  nghttp2_session* session = nullptr;
  const auto create = is_server ? nghttp2_session_server_new2 : nghttp2_session_client_new2;
  if (create(&session, Callbacks::table(), this, made) != 0) throw std::bad_alloc();
  session_.reset(session);

  const std::array<nghttp2_settings_entry, 2> settings{
      {{NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, ReceiveWindow::first_size},
       is_server ? nghttp2_settings_entry{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
                                          static_cast<std::uint32_t>(runtime_.limits.streams)}
                 : nghttp2_settings_entry{NGHTTP2_SETTINGS_ENABLE_PUSH, 0}}};
  nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, connection_window);
  channel_->observe(*this);
  send_task_.run_soon();
}

Http2Session::~Http2Session() = default;

ssize_t Http2Session::read_body(nghttp2_session* /*session*/, std::int32_t id, std::uint8_t* /*buffer*/,
                                std::size_t most, std::uint32_t* flags, nghttp2_data_source* /*source*/,
                                void* self) {
  Http2Stream* stream = Callbacks::of(self).find(id);
  if (stream == nullptr) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  return stream->next_frame_size(most, *flags);
}

Http2Stream* Http2Session::find(std::int32_t id) const {
  if (last_found_ != nullptr && last_found_->id_ == id) return last_found_;
  const auto found = streams_.find(id);
  return last_found_ = found == streams_.end() ? nullptr : found->second;
}

void Http2Session::add(Http2Stream& stream, std::int32_t id) {
  stream.id_ = id;
  streams_.emplace(id, &stream);
  idle_timer_.clear();
}

std::size_t Http2Session::on_input(std::string_view bytes) {
  std::size_t used = 0;
  while (!is_failing_ && used < bytes.size()) {
    const std::string_view piece = is_sliced_ ? next_piece(bytes.substr(used)) : bytes;
    if (piece.empty()) break;
    used += piece.size();
    const ssize_t result = nghttp2_session_mem_recv(get(), as_bytes(piece), piece.size());
    // A peer that sends and never reads would pile up our answers.
    if (result < 0 || nghttp2_session_get_outbound_queue_size(get()) > most_queued_frames) {
      terminate(result == NGHTTP2_ERR_BAD_CLIENT_MAGIC ? NGHTTP2_PROTOCOL_ERROR : NGHTTP2_ENHANCE_YOUR_CALM);
    }
    if (used < bytes.size() && channel_->should_yield()) break;
  }
  send_soon();
  return is_failing_ ? bytes.size() : used;
}

// nghttp2 works through all that it is given, and one read can hold thousands of requests. So it gets a frame
// at a time, and of a header block, where one byte can stand for kilobytes, only a little.
std::string_view Http2Session::next_piece(std::string_view bytes) {
  if (frame_left_ == 0) {
    if (bytes.size() < 4) return {};
    const std::uint8_t* header = as_bytes(bytes);
    frame_left_ =
        frame_header_bytes + (std::size_t{header[0]} << 16 | std::size_t{header[1]} << 8 | header[2]);
    is_in_data_ = header[3] == NGHTTP2_DATA;
  }
  bytes = bytes.substr(0, is_in_data_ ? frame_left_ : std::min(frame_left_, most_block_piece_bytes));
  frame_left_ -= bytes.size();
  return bytes;
}

void Http2Session::on_input_end() {
  is_lost_ = true;
  close();
}

// Waiting for the other ready sockets lets one write carry the frames of all streams.
void Http2Session::send_soon() { send_task_.run_last(); }

void Http2Session::terminate(std::uint32_t error) {
  nghttp2_session_terminate_session(get(), error);
  is_failing_ = true;
  send_task_.run_soon();
}

// Either measure includes some of the peer's work, so the shorter is the better.
void Http2Session::note_settings_acknowledged() {
  const SteadyClock::duration taken = runtime_.loop.time_slept() - slept_before_settings_;
  if (taken < round_trip_ || !channel_->is_tls()) round_trip_ = taken;
}

void Http2Session::send() {
  sent_in_turn_ = 0;
  const bool failed = nghttp2_session_send(get()) != 0;
  if (failed || is_failing_ ||
      (nghttp2_session_want_read(get()) == 0 && nghttp2_session_want_write(get()) == 0)) {
    close();
  }
}

void Http2Session::close() {
  if (has_left()) return;
  leave();
  on_closing();
  last_found_ = nullptr;
  for (const auto& [id, stream] : std::exchange(streams_, {})) stream->on_closed(NGHTTP2_CANCEL);
  close_gracefully(std::move(channel_), nghttp2_session_check_server_session(get()) != 0);
}

}  // namespace keyweir
