// Lazy bindings of FFmpeg's functions, each resolved on its first call. Linking FFmpeg, with the two hundred
// libraries that it depends on, would add 0.1 s to every start of the program and make it need them
// installed.
#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavfilter/buffersink.h>
#include <libavfilter/buffersrc.h>
#include <libavformat/avformat.h>
#include <libavutil/hwcontext.h>
#include <libavutil/mastering_display_metadata.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
#include <libavutil/timecode.h>
#include <libswresample/swresample.h>
#include <libswscale/swscale.h>
}

#include "media/lazy_function.h"

namespace impasto::video::ffmpeg {

/// Returns the address of an FFmpeg function, loading the libraries on first use. Throws if it is not
/// available.
void* find_function(const char* name);

// Within this namespace, each of these objects hides the FFmpeg function of the same name.

IMPASTO_LAZY(av_buffer_create);
IMPASTO_LAZY(av_buffer_ref);
IMPASTO_LAZY(av_buffer_unref);
IMPASTO_LAZY(av_buffersink_get_frame);
IMPASTO_LAZY(av_buffersrc_write_frame);
IMPASTO_LAZY(av_channel_layout_copy);
IMPASTO_LAZY(av_channel_layout_default);
IMPASTO_LAZY(av_codec_is_encoder);
IMPASTO_LAZY(av_codec_iterate);
IMPASTO_LAZY(av_dict_copy);
IMPASTO_LAZY(av_dict_free);
IMPASTO_LAZY(av_dict_get);
IMPASTO_LAZY(av_dict_set);
IMPASTO_LAZY(av_find_best_stream);
IMPASTO_LAZY(av_find_input_format);
IMPASTO_LAZY(av_frame_alloc);
IMPASTO_LAZY(av_frame_clone);
IMPASTO_LAZY(av_frame_copy_props);
IMPASTO_LAZY(av_frame_free);
IMPASTO_LAZY(av_frame_get_buffer);
IMPASTO_LAZY(av_frame_get_side_data);
IMPASTO_LAZY(av_frame_new_side_data);
IMPASTO_LAZY(av_frame_unref);
IMPASTO_LAZY(av_free);
IMPASTO_LAZY(av_get_exact_bits_per_sample);
IMPASTO_LAZY(av_get_media_type_string);
IMPASTO_LAZY(av_get_pix_fmt);
IMPASTO_LAZY(av_get_pix_fmt_loss);
IMPASTO_LAZY(av_get_pix_fmt_name);
IMPASTO_LAZY(av_guess_format);
IMPASTO_LAZY(av_guess_frame_rate);
IMPASTO_LAZY(av_guess_sample_aspect_ratio);
IMPASTO_LAZY(av_hwdevice_ctx_alloc);
IMPASTO_LAZY(av_hwdevice_ctx_init);
IMPASTO_LAZY(av_hwdevice_find_type_by_name);
IMPASTO_LAZY(av_hwdevice_get_type_name);
IMPASTO_LAZY(av_hwframe_ctx_alloc);
IMPASTO_LAZY(av_hwframe_ctx_init);
IMPASTO_LAZY(av_hwframe_get_buffer);
IMPASTO_LAZY(av_interleaved_write_frame);
IMPASTO_LAZY(av_mallocz);
IMPASTO_LAZY(av_new_packet);
IMPASTO_LAZY(av_opt_find);
IMPASTO_LAZY(av_opt_get_int);
IMPASTO_LAZY(av_opt_set_double);
IMPASTO_LAZY(av_opt_set_int);
IMPASTO_LAZY(av_packet_alloc);
IMPASTO_LAZY(av_packet_clone);
IMPASTO_LAZY(av_packet_free);
IMPASTO_LAZY(av_packet_new_side_data);
IMPASTO_LAZY(av_packet_rescale_ts);
IMPASTO_LAZY(av_pix_fmt_desc_get);
IMPASTO_LAZY(av_pix_fmt_desc_get_id);
IMPASTO_LAZY(av_pix_fmt_desc_next);
IMPASTO_LAZY(av_read_frame);
IMPASTO_LAZY(av_rescale_q);
IMPASTO_LAZY(av_shrink_packet);
IMPASTO_LAZY(av_strerror);
IMPASTO_LAZY(av_timecode_init);
IMPASTO_LAZY(av_timecode_init_from_string);
IMPASTO_LAZY(av_timecode_make_string);
IMPASTO_LAZY(av_write_frame);
IMPASTO_LAZY(av_write_trailer);
IMPASTO_LAZY(avcodec_alloc_context3);
IMPASTO_LAZY(avcodec_decode_subtitle2);
IMPASTO_LAZY(avcodec_descriptor_get);
IMPASTO_LAZY(avcodec_descriptor_get_by_name);
IMPASTO_LAZY(avcodec_encode_subtitle);
IMPASTO_LAZY(avcodec_find_best_pix_fmt_of_list);
IMPASTO_LAZY(avcodec_find_decoder);
IMPASTO_LAZY(avcodec_find_decoder_by_name);
IMPASTO_LAZY(avcodec_find_encoder);
IMPASTO_LAZY(avcodec_find_encoder_by_name);
IMPASTO_LAZY(avcodec_flush_buffers);
IMPASTO_LAZY(avcodec_free_context);
IMPASTO_LAZY(avcodec_get_hw_config);
IMPASTO_LAZY(avcodec_get_name);
IMPASTO_LAZY(avcodec_open2);
IMPASTO_LAZY(avcodec_parameters_copy);
IMPASTO_LAZY(avcodec_parameters_from_context);
IMPASTO_LAZY(avcodec_parameters_to_context);
IMPASTO_LAZY(avcodec_receive_frame);
IMPASTO_LAZY(avcodec_receive_packet);
IMPASTO_LAZY(avcodec_send_frame);
IMPASTO_LAZY(avcodec_send_packet);
IMPASTO_LAZY(avfilter_graph_alloc);
IMPASTO_LAZY(avfilter_graph_config);
IMPASTO_LAZY(avfilter_graph_free);
IMPASTO_LAZY(avfilter_graph_get_filter);
IMPASTO_LAZY(avfilter_graph_parse_ptr);
IMPASTO_LAZY(avformat_alloc_context);
IMPASTO_LAZY(avformat_alloc_output_context2);
IMPASTO_LAZY(avformat_close_input);
IMPASTO_LAZY(avformat_find_stream_info);
IMPASTO_LAZY(avformat_free_context);
IMPASTO_LAZY(avformat_index_get_entries_count);
IMPASTO_LAZY(avformat_index_get_entry);
IMPASTO_LAZY(avformat_new_stream);
IMPASTO_LAZY(avformat_open_input);
IMPASTO_LAZY(avformat_query_codec);
IMPASTO_LAZY(avformat_seek_file);
IMPASTO_LAZY(avformat_write_header);
IMPASTO_LAZY(avio_alloc_context);
IMPASTO_LAZY(avio_close_dyn_buf);
IMPASTO_LAZY(avio_context_free);
IMPASTO_LAZY(avio_open_dyn_buf);
IMPASTO_LAZY(avio_size);
IMPASTO_LAZY(avsubtitle_free);
IMPASTO_LAZY(swr_alloc);
IMPASTO_LAZY(swr_config_frame);
IMPASTO_LAZY(swr_convert);
IMPASTO_LAZY(swr_free);
IMPASTO_LAZY(swr_get_delay);
IMPASTO_LAZY(swr_init);
IMPASTO_LAZY(swr_next_pts);
IMPASTO_LAZY(sws_freeContext);
IMPASTO_LAZY(sws_getCachedContext);
IMPASTO_LAZY(sws_scale);

#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100)
IMPASTO_LAZY(av_packet_side_data_new);
#else
IMPASTO_LAZY(av_stream_new_side_data);
#endif
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(61, 13, 100)
IMPASTO_LAZY(avcodec_get_supported_config);
#endif

}  // namespace impasto::video::ffmpeg
