#include "proxy/http/http2_session.hpp"

namespace keyweir {
namespace {

constexpr std::size_t congested_bytes = std::size_t{64} << 10;
constexpr Duration unread_upload_timeout{1000};
constexpr int most_blocks_per_turn = 8;

}  // namespace

Http2Stream::Http2Stream(Http2Session& session, bool paused)
    : runtime_(session.channel().runtime()),
      session_(&session),
      buffered_(*runtime_.buffered_bytes),
      deliver_task_(
          runtime_.loop, [this] { deliver(); }, runtime_.time_share.get()),
      window_(*runtime_.buffered_bytes),
      is_paused_(paused) {}

void Http2Stream::Block::set_pseudo(std::string_view name, std::string_view value) {
  if (name == ":status") status = parse_number(value).value_or(0);
  if (name == ":method") method = value;
  if (name == ":path") path = value;
  if (name == ":scheme") scheme = value;
  if (name == ":authority") authority = value;
}

void Http2Stream::note_complete_head(const BodyLength& body) {
  has_head_ = true;
  if (!body.is_unknown()) window_.expect(body.bytes);
}

// To wait for the response's head would cost a round trip.
void Http2Stream::on_request_head_sent() {
  if (expects_download_ && window_.open(session_->round_trip())) announce_window();
}

void Http2Stream::on_block_end(bool ends_stream) {
  Block block = std::exchange(block_, {});
  if (!has_head_) {
    on_head_block(block, ends_stream);
  } else if (block.is_too_large) {
    return reset(NGHTTP2_ENHANCE_YOUR_CALM);
  } else {
    input_trailers_ = std::move(block.fields);
  }
}

void Http2Stream::on_data(std::string_view bytes) {
  window_.on_arrived(bytes.size());
  if (is_released_ && !is_closing_) return discard(bytes.size());
  if (observer_ == nullptr || problem_) return;
  if (!is_paused_ && input_.empty()) {
    return_window(bytes.size());
    return observer_->on_data(bytes);
  }
  if (!buffered_.try_set(input_.size() + output_.size() + bytes.size())) {
    problem_ = {RefusalCode::overloaded, "The proxy's buffers are full."};
    return reset(NGHTTP2_ENHANCE_YOUR_CALM);
  }
  input_.append(bytes);
}

void Http2Stream::return_window(std::size_t bytes) {
  if (session_ == nullptr) return;
  // nghttp2 also gives room by itself, once it has sent an earlier update.
  window_.note_room(nghttp2_session_get_stream_local_window_size(session_->get(), id_));
  nghttp2_session_consume_stream(session_->get(), id_, bytes);
  window_.note_room(nghttp2_session_get_stream_local_window_size(session_->get(), id_));
  if (window_.on_passed(bytes, session_->round_trip(), runtime_.loop.now())) announce_window();
  if (nghttp2_session_want_write(session_->get()) != 0) session_->send_soon();
}

// nghttp2 counts from the protocol's default until our settings are acknowledged, and then adds the
// difference.
void Http2Stream::announce_window() {
  const std::size_t base =
      nghttp2_session_get_local_settings(session_->get(), NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE);
  const std::size_t size = base + window_.size() - ReceiveWindow::first_size;
  nghttp2_session_set_local_window_size(session_->get(), NGHTTP2_FLAG_NONE, id_,
                                        static_cast<std::int32_t>(size));
}

bool Http2Stream::is_held_up() const {
  return !input_.empty() || window_.may_be_used_up() ||
         (session_ != nullptr && session_->channel().has_input_waiting());
}

void Http2Stream::pause(bool paused) {
  if (std::exchange(is_paused_, paused) && !paused) deliver_task_.run_soon();
}

void Http2Stream::deliver() {
  if (observer_ != nullptr && !congested() && std::exchange(owes_drained_, false)) observer_->on_drained();
  for (int blocks = 0; observer_ != nullptr && !is_paused_ && !input_.empty(); ++blocks) {
    if (blocks == most_blocks_per_turn || (blocks > 0 && runtime_.loop.is_slice_over())) {
      buffered_.set(input_.size() + output_.size());
      return deliver_task_.run_later();
    }
    const std::string block = input_.take();
    return_window(block.size());
    observer_->on_data(block);
  }
  if (is_released_) input_.clear();
  buffered_.set(input_.size() + output_.size());
  if (observer_ != nullptr && !is_paused_ && input_ended_ && !std::exchange(end_delivered_, true)) {
    observer_->on_end(input_trailers_);
  }
  if (session_ == nullptr && !is_released_ && end_delivered_) on_cut_short(close_error_);
}

void Http2Stream::on_closed(std::uint32_t error) {
  close_error_ = error;
  // What arrived whole is still delivered, unless it is a request whose client will not hear the answer.
  const bool is_server = nghttp2_session_check_server_session(session_->get()) != 0;
  const bool keeps_input = input_ended_ && !problem_ && (!is_server || response_sent_);
  if (keeps_input && is_accepted_ && request_end_) session_->channel().owe_output(*request_end_);
  if (!is_released_ && !keeps_input) {
    is_closing_ = true;
    on_cut_short(error);
  }
  session_ = nullptr;
  output_.clear();
  is_released_ ? leave() : deliver_task_.run_soon();
}

const nghttp2_data_provider* Http2Stream::body_provider(bool has_body) {
  // The session finds the stream by its id, so one provider serves all.
  static const nghttp2_data_provider provider{{}, Http2Session::read_body};
  output_ended_ = !has_body;
  return has_body ? &provider : nullptr;
}

void Http2Stream::send_data(std::string_view bytes) {
  if (session_ == nullptr || output_ended_) return;
  output_.append(bytes);
  buffered_.set(input_.size() + output_.size());
  owes_drained_ = owes_drained_ || congested();
  wake_sender();
}

void Http2Stream::send_end(const Fields& trailers) {
  if (session_ == nullptr || std::exchange(output_ended_, true)) return;
  if (!trailers.empty()) output_trailers_ = trailers;
  wake_sender();
}

void Http2Stream::wake_sender() {
  if (std::exchange(is_deferred_, false)) nghttp2_session_resume_data(session_->get(), id_);
  session_->send_soon();
}

bool Http2Stream::congested() const { return output_.size() >= congested_bytes; }

ssize_t Http2Stream::next_frame_size(std::size_t most, std::uint32_t& flags) {
  is_deferred_ = output_.empty() && !output_ended_;
  if (is_deferred_) return NGHTTP2_ERR_DEFERRED;
  flags |= NGHTTP2_DATA_FLAG_NO_COPY;
  if (output_ended_ && output_.size() <= most) {
    flags |= NGHTTP2_DATA_FLAG_EOF;
    if (!output_trailers_.empty()) {
      flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
      NameValues trailers;
      trailers.add_fields(output_trailers_, {});
      nghttp2_submit_trailer(session_->get(), id_, trailers.data(), trailers.size());
    }
  }
  return static_cast<ssize_t>(std::min(most, output_.size()));
}

void Http2Stream::write_frame(Channel& channel, std::size_t size) {
  channel.write(output_.view().substr(0, size));
  output_.consume(size);
  buffered_.set(input_.size() + output_.size());
  if (owes_drained_ && !congested()) deliver_task_.run_soon();
  if (unread_timer_) unread_timer_->set(runtime_.limits.idle_timeout);
}

void Http2Stream::reset(std::uint32_t error) {
  if (session_ == nullptr || is_closing_) return;
  is_closing_ = true;
  nghttp2_submit_rst_stream(session_->get(), NGHTTP2_FLAG_NONE, id_, error);
  session_->send_soon();
}

// A reset is how HTTP/2 tells a client that the rest of its request is not needed. But curl before 8 forgets
// the response if one comes while it is sending, so a client first has a while to finish or to stop.
void Http2Stream::on_response_sent() {
  response_sent_ = true;
  if (!is_released_ || input_ended_) return;
  unread_timer_.emplace(runtime_.loop, [this] { reset(NGHTTP2_NO_ERROR); });
  unread_timer_->set(unread_upload_timeout);
}

void Http2Stream::discard(std::size_t bytes) {
  if (session_ == nullptr) return;
  nghttp2_session_consume_stream(session_->get(), id_, bytes);
  session_->send_soon();
}

void Http2Stream::release() {
  observer_ = nullptr;
  is_released_ = true;
  if (session_ == nullptr) return leave();
  const bool is_server = nghttp2_session_check_server_session(session_->get()) != 0;
  if (!output_ended_ || (!is_server && !input_ended_)) {
    return reset(is_server ? NGHTTP2_INTERNAL_ERROR : NGHTTP2_CANCEL);
  }
  if (!input_.empty()) {
    discard(input_.size());
    deliver_task_.run_soon();
  }
  if (response_sent_) return on_response_sent();
  // All is queued, but a peer that gives no window must not keep it for ever.
  unread_timer_.emplace(runtime_.loop, [this] { reset(NGHTTP2_CANCEL); });
  unread_timer_->set(runtime_.limits.idle_timeout);
}

void NameValues::add(std::string_view name, std::string_view value) {
  // NOLINTBEGIN(cppcoreguidelines-pro-type-const-cast): nghttp2 only reads them
  pairs_.push_back({const_cast<std::uint8_t*>(as_bytes(name)), const_cast<std::uint8_t*>(as_bytes(value)),
                    name.size(), value.size(), NGHTTP2_NV_FLAG_NONE});
  // NOLINTEND(cppcoreguidelines-pro-type-const-cast)
}

void NameValues::add_fields(const Fields& fields, const BodyLength& body) {
  length_ = std::to_string(body.bytes);
  bool owes_length = body.is_exact();
  for (const Field field : fields) {
    if (body.kind != BodyLength::Kind::none && iequals(field.name, "Content-Length")) {
      if (std::exchange(owes_length, false)) add(field.name, length_);
    } else if (!iequals(field.name, "Host")) {
      add(field.name, field.value);
    }
  }
  if (owes_length) add("content-length", length_);
}

BodyLength announced_length(const Fields& fields, bool ends_stream) {
  const auto length = parse_number(fields.find("content-length").value_or(""));
  if (ends_stream) return length == 0 ? BodyLength::exactly(0) : BodyLength{};
  return length ? BodyLength::exactly(*length) : BodyLength::unknown();
}

}  // namespace keyweir
