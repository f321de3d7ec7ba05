#pragma once

#include <nghttp2/nghttp2.h>

#include <boost/container/small_vector.hpp>
#include <memory>
#include <unordered_map>

#include "base/crypto/crypto.hpp"
#include "proxy/http/receive_window.hpp"
#include "proxy/http/stream.hpp"
#include "proxy/io/channel.hpp"

// What HTTP/2 toward a box and toward an origin have in common: nghttp2's callbacks, buffers and flow
// control.
namespace keyweir {

class Http2Session;

// It outlives its session if need be, so that a slow reader still gets a response that arrived whole.
class Http2Stream : public LoopOwned, public virtual Stream {
 public:
  Http2Stream(Http2Session& session, bool paused);

  void send_data(std::string_view bytes) override;
  void send_end(const Fields& trailers) override;
  bool congested() const override;
  void pause(bool paused) override;
  bool is_held_up() const override;
  bool has_sent_all() const override { return request_end_.has_value(); }

 protected:
  friend class Http2Session;

  // The fields of the block that is arriving.
  struct Block {
    // nghttp2 lets each pseudo-field come once, and only in a message of its own kind.
    void set_pseudo(std::string_view name, std::string_view value);

    Fields fields;
    std::string method;
    std::string path;
    std::string scheme;
    std::optional<std::string> authority;
    std::uint64_t status = 0;
    std::size_t bytes = 0;
    bool is_too_large = false;
  };

  // Called for each block up to and including the final head; later ones are trailers.
  virtual void on_head_block(Block& block, bool ends_stream) = 0;
  // The stream is over, and not all is done. `error` is an HTTP/2 error code.
  virtual void on_cut_short(std::uint32_t error) = 0;

  void release() override;
  void reset(std::uint32_t error);
  void note_complete_head(const BodyLength& body);
  bool has_head() const { return has_head_; }
  // For a head that has a body; null for one that ends the stream.
  const nghttp2_data_provider* body_provider(bool has_body);

  Runtime& runtime_;
  Http2Session* session_;  // null once the stream is closed
  std::int32_t id_ = -1;
  StreamObserver* observer_ = nullptr;
  Block block_;
  std::optional<Refusal> problem_;  // why we reset it
  bool is_released_ = false;
  bool expects_download_ = false;
  bool is_accepted_ = false;  // by the origin

 private:
  void on_block_end(bool ends_stream);
  void on_data(std::string_view bytes);
  void on_closed(std::uint32_t error);
  void on_request_head_sent();
  void on_response_sent();
  void deliver();
  void discard(std::size_t bytes);
  void return_window(std::size_t bytes);
  void announce_window();
  ssize_t next_frame_size(std::size_t most, std::uint32_t& flags);
  void write_frame(Channel& channel, std::size_t size);
  void wake_sender();

  BlockQueue input_;
  ByteQueue output_;
  Fields input_trailers_;
  Fields output_trailers_;
  Budget::Share buffered_;
  Task deliver_task_;
  std::optional<Timer> unread_timer_;
  ReceiveWindow window_;
  std::optional<std::uint64_t> request_end_;  // its place in the channel's output; 0 for one with no body
  std::uint32_t close_error_ = NGHTTP2_NO_ERROR;
  bool is_paused_;
  bool has_head_ = false;
  bool input_ended_ = false;
  bool end_delivered_ = false;
  bool output_ended_ = false;
  bool is_deferred_ = false;
  bool is_closing_ = false;
  bool response_sent_ = false;
  bool owes_drained_ = false;
};

class Http2Session : public LoopOwned, Channel::Observer {
 public:
  ~Http2Session() override;

  nghttp2_session* get() const { return session_.get(); }
  Channel& channel() const { return *channel_; }
  bool is_lost() const { return is_lost_; }
  // To the peer itself. TCP's own measure would end at a relay or a parent proxy. A loop that is overloaded
  // finds every peer near: a larger window would only make its queues longer.
  SteadyClock::duration round_trip() const { return round_trip_; }
  void add(Http2Stream& stream, std::int32_t id);
  void send_soon();
  static ssize_t read_body(nghttp2_session* session, std::int32_t id, std::uint8_t* buffer, std::size_t most,
                           std::uint32_t* flags, nghttp2_data_source* source, void* self);

 protected:
  Http2Session(std::unique_ptr<Channel> channel, bool is_server);

  virtual void on_new_stream(std::int32_t /*id*/) {}
  virtual void on_frame(const nghttp2_frame& /*frame*/) {}
  virtual void on_stream_closed(std::uint32_t error) = 0;
  virtual void on_closing() {}

  std::size_t stream_count() const { return streams_.size(); }
  // Says GOAWAY, and closes without waiting for open streams.
  void terminate(std::uint32_t error);

  Runtime& runtime_;
  Timer idle_timer_;

 private:
  struct Callbacks;

  std::size_t on_input(std::string_view bytes) override;
  std::string_view next_piece(std::string_view bytes);
  void on_input_end() override;
  void on_drained() override { send_soon(); }
  void note_settings_acknowledged();
  void send();
  void close();
  Http2Stream* find(std::int32_t id) const;

  std::unique_ptr<Channel> channel_;
  Owned<nghttp2_session, nghttp2_session_del> session_;
  std::unordered_map<std::int32_t, Http2Stream*> streams_;
  mutable Http2Stream* last_found_ = nullptr;  // nghttp2 names the same stream many times in a row
  Task send_task_;
  Timer block_timer_;  // a header block that never ends would hold up the whole connection
  const SteadyClock::duration slept_before_settings_ = runtime_.loop.time_slept();
  SteadyClock::duration round_trip_;
  std::size_t sent_in_turn_ = 0;
  std::size_t frame_left_;
  const bool is_sliced_ = runtime_.loop.is_shared();
  bool is_in_data_ = false;
  bool is_failing_ = false;
  bool is_lost_ = false;
};

// Fields as nghttp2 takes them. It copies them, and lowers the names' case.
class NameValues {
 public:
  void add(std::string_view name, std::string_view value);
  // Content-Length is written from `body`; Host is left to :authority.
  void add_fields(const Fields& fields, const BodyLength& body);

  const nghttp2_nv* data() const { return pairs_.data(); }
  std::size_t size() const { return pairs_.size(); }

 private:
  boost::container::small_vector<nghttp2_nv, 48> pairs_;
  std::string length_;
};

// The length that a head's fields and flags announce. nghttp2 holds the DATA frames to it.
BodyLength announced_length(const Fields& fields, bool ends_stream);

}  // namespace keyweir
