// The C API, for plug-ins and other languages. This is the library `impasto_c`. See docs/bindings.md.
//
// Whatever can fail gives a status, and leaves its results null or as they were. A handle keeps alive those
// that it was made from, so they may be released in any order; releasing null does nothing. Models, devices
// and fences may be shared by threads. Use the others from one thread at a time.
#ifndef IMPASTO_IMPASTO_H
#define IMPASTO_IMPASTO_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef enum {
  IMPASTO_OK,
  IMPASTO_ERROR,  ///< Of a file, a model, a frame, an option or the device.
  IMPASTO_NULL_ARGUMENT,
  IMPASTO_NO_HOST_MEMORY,
  IMPASTO_INTERNAL_ERROR,  ///< A fault of Impasto's.
} ImpastoStatus;

/// One line on this thread's last failure. It is valid until the next.
const char* impasto_last_error(void);
const char* impasto_version(void);

typedef struct ImpastoDevice ImpastoDevice;
typedef struct ImpastoQueue ImpastoQueue;
typedef struct ImpastoFence ImpastoFence;
typedef struct ImpastoModel ImpastoModel;
typedef struct ImpastoOptions ImpastoOptions;
typedef struct ImpastoFilter ImpastoFilter;    ///< Runs a model on frames.
typedef struct ImpastoSession ImpastoSession;  ///< Runs a model on tensors.

typedef enum {
  IMPASTO_FLOAT32,
  IMPASTO_FLOAT16,
  IMPASTO_FLOAT64,
  IMPASTO_BOOL,
  IMPASTO_INT8,
  IMPASTO_INT16,
  IMPASTO_INT32,
  IMPASTO_INT64,
  IMPASTO_UINT8,
  IMPASTO_UINT16,
  IMPASTO_UINT32,
  IMPASTO_UINT64,
} ImpastoType;

typedef enum {
  IMPASTO_HOST,
  IMPASTO_DEVICE,      ///< An address on the queue's device.
  IMPASTO_CUDA_ARRAY,  ///< For frames: a `cudaArray_t`.
} ImpastoMemory;

/// Dense and row-major.
typedef struct {
  const char* name;
  int32_t type;  ///< An `ImpastoType`.
  int32_t rank;
  int64_t shape[8];
  void* data;
  int32_t memory;  ///< An `ImpastoMemory`.
} ImpastoTensor;

typedef enum {
  IMPASTO_GREY,
  IMPASTO_GREY_ALPHA,
  IMPASTO_RG,
  IMPASTO_RGB,
  IMPASTO_RGBA,
  IMPASTO_BGRA,
  IMPASTO_RGB_PLANES,
  IMPASTO_YUV,  ///< Three planes.
  IMPASTO_YUVA,
  IMPASTO_YUV_PAIRS,  ///< NV12, P010 and their kin.
} ImpastoLayout;

enum {
  IMPASTO_LINEAR = 1,     ///< Linear light, and not sRGB or the like.
  IMPASTO_LIMITED = 2,    ///< Black is 16 and white 235, in 8 bits.
  IMPASTO_OPAQUE = 4,     ///< Alpha is not read, and is written as white.
  IMPASTO_BOTTOM_UP = 8,  ///< The first row is the bottom one.
};

/// Every field after `planes` may stay 0.
typedef struct {
  int32_t width;
  int32_t height;
  int32_t layout;  ///< An `ImpastoLayout`.
  int32_t type;    ///< Uint8, uint16, float16 or float32.
  void* planes[4];
  size_t pitches[4];  ///< Bytes from row to row. 0 where they have no gaps.
  int32_t memory;     ///< An `ImpastoMemory`.
  int32_t flags;
  int32_t bits;    ///< That are used of a uint16, such as 10.
  int32_t matrix;  ///< Of YUV: 601, 709 (the default) or 2020.
  /// The pixels that share a chroma sample. The default is 2.
  int32_t chroma_width;
  int32_t chroma_height;
} ImpastoFrame;

// Devices and the order of work.

/// `name` is "auto", "cpu", "cuda" or "cuda:N". 0 threads are one for each core.
ImpastoStatus impasto_device_open(const char* name, int threads, ImpastoDevice** device);
/// Why "auto" took the CPU on a machine that has an NVIDIA GPU, and what would mend that. Otherwise, and for
/// null, it is empty. The text lives as long as the device.
const char* impasto_device_note(const ImpastoDevice* device);
void impasto_device_release(ImpastoDevice* device);

ImpastoStatus impasto_queue_create(const ImpastoDevice* device, ImpastoQueue** queue);
/// On the caller's `cudaStream_t`, which must outlive all that uses the queue.
ImpastoStatus impasto_queue_create_on_stream(const ImpastoDevice* device, void* stream, ImpastoQueue** queue);
/// Holds later work back until the fence is done, without blocking.
ImpastoStatus impasto_queue_wait_for(ImpastoQueue* queue, const ImpastoFence* fence);
void impasto_queue_release(ImpastoQueue* queue);

ImpastoStatus impasto_fence_is_done(const ImpastoFence* fence, int* is_done);
/// Fails if the work did.
ImpastoStatus impasto_fence_wait(const ImpastoFence* fence);
void impasto_fence_release(ImpastoFence* fence);

// Models.

/// Reads an ONNX or a .pict file or, where there is none of this name, a bundled model such as "upscale2x".
ImpastoStatus impasto_model_load(const char* path, ImpastoModel** model);
ImpastoStatus impasto_model_from_bytes(const void* bytes, size_t size, ImpastoModel** model);
ImpastoStatus impasto_model_count(const ImpastoModel* model, size_t* inputs, size_t* outputs);
/// Without data. Open extents are -1, and the name lives as long as the handle.
ImpastoStatus impasto_model_input(const ImpastoModel* model, size_t index, ImpastoTensor* input);
void impasto_model_release(ImpastoModel* model);

// Options, by the names in docs/options.md. Switches are 0 or 1.

ImpastoStatus impasto_options_create(ImpastoOptions** options);
ImpastoStatus impasto_options_set_numbers(ImpastoOptions* options, const char* name, const double* numbers,
                                          size_t count);
ImpastoStatus impasto_options_set_text(ImpastoOptions* options, const char* name, const char* text);
/// Feeds the option "set" or "channel" with a copy of a tensor in host memory. The tensor's name is that of
/// the model's input, or the channel's number, such as "4". A picture is [height, width, 1 to 4].
ImpastoStatus impasto_options_set_tensor(ImpastoOptions* options, const char* name,
                                         const ImpastoTensor* tensor);
void impasto_options_release(ImpastoOptions* options);

// Frames. Where a call takes `fence`, null makes it wait. Else it returns at once with a new fence, and the
// memory must be left alone until that is done.

/// `options` may be null.
ImpastoStatus impasto_filter_create(const ImpastoModel* model, const ImpastoQueue* queue,
                                    const ImpastoOptions* options, ImpastoFilter** filter);
/// These two change a live option for the frames that follow.
ImpastoStatus impasto_filter_set(ImpastoFilter* filter, const char* name, const double* numbers,
                                 size_t count);
ImpastoStatus impasto_filter_set_tensor(ImpastoFilter* filter, const char* name, const ImpastoTensor* tensor);
/// Gives one line on what was assumed or found in the frames that are done, or null if `index` is past the
/// last. The text is valid until the filter's next frame.
ImpastoStatus impasto_filter_note(ImpastoFilter* filter, size_t index, const char** text);
/// The format and size that suit the result of such a frame, without planes. Any other serves too.
ImpastoStatus impasto_filter_result_for(const ImpastoFilter* filter, const ImpastoFrame* frame,
                                        ImpastoFrame* result);
ImpastoStatus impasto_filter_run(ImpastoFilter* filter, const ImpastoFrame* frame, const ImpastoFrame* result,
                                 ImpastoFence** fence);
/// A frame in slices: start it, advance it by a budget until it is done, and finish it, which writes
/// `result`.
ImpastoStatus impasto_filter_start(ImpastoFilter* filter, const ImpastoFrame* frame,
                                   const ImpastoFrame* result, ImpastoFence** fence);
/// `progress` becomes 1 when all is done.
ImpastoStatus impasto_filter_advance(ImpastoFilter* filter, double milliseconds, double* progress);
ImpastoStatus impasto_filter_finish(ImpastoFilter* filter, ImpastoFence** fence);
/// Forgets the frames so far.
ImpastoStatus impasto_filter_reset(ImpastoFilter* filter);
void impasto_filter_release(ImpastoFilter* filter);

// Tensors. Inputs are found by their names. Outputs are all of the model's, in its order.

ImpastoStatus impasto_session_create(const ImpastoModel* model, const ImpastoQueue* queue,
                                     const ImpastoOptions* options, ImpastoSession** session);
/// Fills in the outputs' names, types and shapes. An input whose values decide shapes is in host memory.
ImpastoStatus impasto_session_prepare(ImpastoSession* session, const ImpastoTensor* inputs,
                                      size_t input_count, ImpastoTensor* outputs, size_t output_count);
/// The outputs are on the device if any input is.
ImpastoStatus impasto_session_run(ImpastoSession* session, const ImpastoTensor* inputs, size_t input_count,
                                  const ImpastoTensor* outputs, size_t output_count, ImpastoFence** fence);
/// Gives one line on the plan of the last `impasto_session_prepare`, or null if `index` is past the last.
ImpastoStatus impasto_session_note(const ImpastoSession* session, size_t index, const char** text);
void impasto_session_release(ImpastoSession* session);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
