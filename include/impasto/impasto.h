// Impasto's C API, for plug-ins and other languages. It is in the library `impasto_c`. See docs/bindings.md.
//
// Errors: a function that can fail returns a status, and `impasto_last_error` describes the failure. After a
// failure its output parameters are null or unchanged.
//
// Lifetimes: a handle keeps alive the objects that it was created from, so handles may be released in any
// order. Releasing null does nothing.
//
// Threads: models, devices and fences may be shared between threads. Use any other handle from one thread at
// a time.
//
// Text: every string is UTF-8, paths too, whatever the host's code page.
//
// Versions: a program keeps working with later libraries. A structure with a field `size` may gain fields at
// its end, for which 0 is the default, so clear it and set `size` to its `sizeof`. The others never change.
//
// Unloading: the library may be unloaded once all its handles are released.
#ifndef IMPASTO_IMPASTO_H
#define IMPASTO_IMPASTO_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

typedef enum {
  IMPASTO_OK,
  IMPASTO_ERROR,           ///< A problem with a file, a model, a frame, an option or the device.
  IMPASTO_NULL_ARGUMENT,   ///< A required pointer is null.
  IMPASTO_NO_HOST_MEMORY,  ///< An allocation of host memory failed.
  IMPASTO_INTERNAL_ERROR,  ///< A bug in Impasto.
} ImpastoStatus;

/// Returns a one-line message for the calling thread's last failure. It is valid until that thread's next
/// failure.
const char* impasto_last_error(void);
/// Returns the library's version, such as "0.1.0".
const char* impasto_version(void);

typedef struct ImpastoDevice ImpastoDevice;
typedef struct ImpastoQueue ImpastoQueue;
typedef struct ImpastoFence ImpastoFence;
typedef struct ImpastoModel ImpastoModel;
typedef struct ImpastoOptions ImpastoOptions;
typedef struct ImpastoGlTexture ImpastoGlTexture;
typedef struct ImpastoGlBuffer ImpastoGlBuffer;
typedef struct ImpastoInterpolator ImpastoInterpolator;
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

/// The kind of memory that a tensor's `data` or a frame's `planes` refer to.
typedef enum {
  IMPASTO_HOST,
  IMPASTO_DEVICE,        ///< An address on the queue's device.
  IMPASTO_CUDA_ARRAY,    ///< A `cudaArray_t`, which only frames may use.
  IMPASTO_OPENGL,        ///< An `ImpastoGlTexture*`, which only frames may use.
  IMPASTO_VULKAN_IMAGE,  ///< A pointer to an `ImpastoVulkanImage`, which only frames may use.
} ImpastoMemory;

/// Describes a dense, row-major tensor. It does not own the data.
typedef struct {
  const char* name;
  int32_t type;  ///< An `ImpastoType`.
  int32_t rank;
  int64_t shape[8];
  void* data;
  int32_t memory;  ///< An `ImpastoMemory`.
} ImpastoTensor;

/// Pixel layouts. Those up to `IMPASTO_BGRA` are interleaved in one plane.
typedef enum {
  IMPASTO_GREY,
  IMPASTO_GREY_ALPHA,
  IMPASTO_RG,
  IMPASTO_RGB,
  IMPASTO_RGBA,
  IMPASTO_BGRA,
  IMPASTO_RGB_PLANES,  ///< Three planes: R, G and B.
  IMPASTO_YUV,         ///< Three planes: Y, U and V.
  IMPASTO_YUVA,        ///< Four planes: Y, U, V and alpha.
  IMPASTO_YUV_PAIRS,   ///< Semi-planar YUV, such as NV12 and P010: a Y plane and an interleaved UV plane.
  // In these two a pixel is one `IMPASTO_UINT32`, with red in the lowest bits.
  IMPASTO_RGB10A2,    ///< Three colours of 10 bits, and alpha of 2.
  IMPASTO_R11G11B10,  ///< Unsigned floats of 11, 11 and 10 bits.
} ImpastoLayout;

/// The bits of `ImpastoFrame::flags`.
enum {
  IMPASTO_LINEAR = 1,          ///< The values are linear light, not gamma-encoded as in sRGB.
  IMPASTO_LIMITED = 2,         ///< The values are limited range: in 8 bits, black is 16 and white is 235.
  IMPASTO_OPAQUE = 4,          ///< Alpha is ignored on input, and written as fully opaque.
  IMPASTO_BOTTOM_UP = 8,       ///< The rows are stored bottom to top, as in OpenGL.
  IMPASTO_PREMULTIPLIED = 16,  ///< The colours are multiplied by alpha.
  IMPASTO_EXTENDED = 32,       ///< The frame is the first member of an `ImpastoExtendedFrame`.
};

/// Describes a picture. It does not own the pixels. Every field after `planes` may be 0, which selects its
/// default.
typedef struct {
  int32_t width;
  int32_t height;
  int32_t layout;  ///< An `ImpastoLayout`.
  /// An `ImpastoType`: uint8, uint16, float16 or float32. Floats have white at 1, and are not for YUV.
  int32_t type;
  void* planes[4];
  size_t pitches[4];  ///< The row stride of each plane in bytes, or 0 for tightly packed rows.
  int32_t memory;     ///< An `ImpastoMemory`.
  int32_t flags;      ///< A bitwise OR of `IMPASTO_LINEAR` and the other frame flags.
  /// The number of significant bits in a uint16 sample, such as 10, or 0 for all. They are the low bits,
  /// except in `IMPASTO_YUV_PAIRS`, where they are the high bits.
  int32_t bits;
  int32_t matrix;  ///< The YUV matrix: 601, 709 or 2020. The default is 709.
  /// The chroma subsampling factors: 1, 2 or 4. The default is 2 for each, which is 4:2:0.
  int32_t chroma_width;
  int32_t chroma_height;
} ImpastoFrame;

/// Where a chroma sample lies among the pixels that share it.
typedef enum { IMPASTO_SITING_LEFT, IMPASTO_SITING_CENTRE, IMPASTO_SITING_TOP_LEFT } ImpastoSiting;

/// A frame with further fields. Set `IMPASTO_EXTENDED` in its flags, and pass the address of `frame`.
typedef struct {
  ImpastoFrame frame;
  size_t size;
  int32_t siting;         ///< An `ImpastoSiting`.
  int32_t quarter_turns;  ///< The clockwise rotation that makes the picture upright, after any flip.
} ImpastoExtendedFrame;

/// Gets the number of bytes that hold all planes of `frame` one after another, with its pitches. `offsets`
/// gets the start of each plane, and may be null.
ImpastoStatus impasto_frame_measure(const ImpastoFrame* frame, size_t offsets[4], size_t* bytes);

// Devices, queues and fences.

/// Opens a device. `name` is "cpu", "cuda", "cuda:N", "vulkan", "vulkan:N", or "auto", which selects the
/// first usable GPU and falls back to the CPU. `threads` is the number of CPU threads; 0 uses one for each
/// core.
ImpastoStatus impasto_device_open(const char* name, int threads, ImpastoDevice** device);
/// If the machine's GPU is unused, or runs more slowly than it could, returns the reason and how to fix it.
/// Otherwise, or if `device` is null, returns an empty string. The text lives as long as the device handle.
const char* impasto_device_note(const ImpastoDevice* device);
void impasto_device_release(ImpastoDevice* device);

/// Creates an in-order queue of work on the device, like a CUDA stream.
ImpastoStatus impasto_queue_create(const ImpastoDevice* device, ImpastoQueue** queue);
/// Creates a queue on the caller's `cudaStream_t`, which must outlive everything that uses the queue.
ImpastoStatus impasto_queue_create_on_stream(const ImpastoDevice* device, void* stream, ImpastoQueue** queue);
/// Makes later work on the queue wait for `fence`. It does not block the calling thread.
ImpastoStatus impasto_queue_wait_for(ImpastoQueue* queue, const ImpastoFence* fence);
void impasto_queue_release(ImpastoQueue* queue);

/// Sets `*is_done` to 1 if the fence's work has finished, and otherwise to 0. It does not block.
ImpastoStatus impasto_fence_is_done(const ImpastoFence* fence, int* is_done);
/// Blocks until the fence's work is done. It fails if that work failed.
ImpastoStatus impasto_fence_wait(const ImpastoFence* fence);
void impasto_fence_release(ImpastoFence* fence);

// OpenGL textures, which need a CUDA device. Their context must be current in every call that involves one.

/// Registers a texture of 1, 2 or 4 channels. That is slow, so keep the handle for as long as the texture's
/// storage lives. `target` is GL_TEXTURE_2D.
ImpastoStatus impasto_gl_texture_register(const ImpastoDevice* device, uint32_t name, uint32_t target,
                                          ImpastoGlTexture** texture);
void impasto_gl_texture_release(ImpastoGlTexture* texture);

// OpenGL pixel buffers, which a CUDA or Vulkan device can use from any thread. impasto/opengl.h explains
// them. Their context must be current in each of these calls.

/// Creates a buffer for frames of this size and format. It fails if the device cannot share memory with
/// OpenGL.
ImpastoStatus impasto_gl_buffer_create(const ImpastoDevice* device, const ImpastoFrame* frame,
                                       ImpastoGlBuffer** buffer);
/// These two queue a copy from or to a GL_TEXTURE_2D of the buffer's size. The device's work on the buffer
/// must be done.
ImpastoStatus impasto_gl_buffer_pack(ImpastoGlBuffer* buffer, uint32_t texture);
ImpastoStatus impasto_gl_buffer_unpack(ImpastoGlBuffer* buffer, uint32_t texture);
/// Gets the address of the tightly packed pixels as `IMPASTO_DEVICE` memory, which is valid until the next
/// copy. While a copy is running, the call blocks if `waits` is set, and otherwise gives null.
ImpastoStatus impasto_gl_buffer_map(ImpastoGlBuffer* buffer, int waits, void** address);
void impasto_gl_buffer_release(ImpastoGlBuffer* buffer);

// An application's own Vulkan device. impasto/vulkan.h and docs/vulkan.md explain these fields and functions.

typedef struct {
  size_t size;
  void (*get_instance_proc_addr)(void);
  void* instance;
  void* physical_device;
  void* device;
  const void* create_info;  ///< The `VkDeviceCreateInfo` of `device`.
  void* queue;
  uint32_t queue_family;
  /// These two are called with `user` around each use of `queue`. They may be null.
  void (*lock_queue)(void* user);
  void (*unlock_queue)(void* user);
  void* user;
} ImpastoVulkanHost;

typedef struct {
  uint64_t image;
  int32_t layout;  ///< A `VkImageLayout`.
  uint32_t width;
  uint32_t height;
} ImpastoVulkanImage;

ImpastoStatus impasto_device_open_vulkan(const ImpastoVulkanHost* host, int threads, ImpastoDevice** device);
/// Makes later work on the queue wait for a `VkSemaphore`. A binary one ignores `value`.
ImpastoStatus impasto_queue_wait_for_semaphore(ImpastoQueue* queue, uint64_t semaphore, uint64_t value);
/// Signals a `VkSemaphore` once the work that is queued so far is done.
ImpastoStatus impasto_queue_signal_semaphore(ImpastoQueue* queue, uint64_t semaphore, uint64_t value);

// Models.

/// Loads a model's file or, if there is no such file, the bundled model of that name, such as "upscale2x".
ImpastoStatus impasto_model_load(const char* path, ImpastoModel** model);
/// Gets the name of a bundled model. `*name` is null if `index` is past the last.
ImpastoStatus impasto_model_bundled_name(size_t index, const char** name);
/// Loads a model from a file's contents in memory.
ImpastoStatus impasto_model_from_bytes(const void* bytes, size_t size, ImpastoModel** model);
/// Gets the number of the model's inputs and of its outputs.
ImpastoStatus impasto_model_count(const ImpastoModel* model, size_t* inputs, size_t* outputs);
/// Describes the input at `index`: its name, type and shape, with -1 for each dynamic dimension. `data` is
/// set to null. The name lives as long as the model handle.
ImpastoStatus impasto_model_input(const ImpastoModel* model, size_t index, ImpastoTensor* input);
void impasto_model_release(ImpastoModel* model);

// Options, by the names in docs/options.md. A switch is the number 0 or 1.

/// The bits of `ImpastoOptionInfo::flags`.
enum {
  IMPASTO_OPTION_LIVE = 1,       ///< It may change between frames.
  IMPASTO_OPTION_EFFECT = 2,     ///< Giving it turns an effect on.
  IMPASTO_OPTION_FOR_HOSTS = 4,  ///< The host sets it, and not the user, as with the time.
};

/// A row of the table of options, from which a host can build its controls.
typedef struct {
  size_t size;
  const char* name;
  const char* help;
  const char* needs;  ///< The option without which this one has no effect, or an empty string.
  int32_t flags;
  uint32_t number_count;  ///< How many numbers a live option holds. It is 0 for any other value.
  double low;             ///< `low` and `high` are the range that a slider should offer.
  double high;
  double initial;  ///< The first number's default, unless the model's metadata has another.
} ImpastoOptionInfo;

/// Fills in `info`, whose `size` the caller sets. Its name is null if `index` is past the last row.
ImpastoStatus impasto_option_info(size_t index, ImpastoOptionInfo* info);

ImpastoStatus impasto_options_create(ImpastoOptions** options);
/// Sets an option to a list of `count` numbers.
ImpastoStatus impasto_options_set_numbers(ImpastoOptions* options, const char* name, const double* numbers,
                                          size_t count);
/// Sets an option from text as the command line spells it, such as "fp16" or "0..255".
ImpastoStatus impasto_options_set_text(ImpastoOptions* options, const char* name, const char* text);
/// Sets all options of a line such as `wrap hue=0.1 lut="my film.cube"`, or none if it fails.
ImpastoStatus impasto_options_parse(ImpastoOptions* options, const char* text);
/// Gives a loaded model to an option that names one, such as "blend", "style" or "then".
ImpastoStatus impasto_options_set_model(ImpastoOptions* options, const char* name, const ImpastoModel* model);
/// Copies a tensor from host memory into the option `name`, which is "set" or "channel". The tensor's own
/// name is that of the model's input, or the channel's number, such as "4". A picture has the shape [height,
/// width, channels], with 1 to 4 channels.
ImpastoStatus impasto_options_set_tensor(ImpastoOptions* options, const char* name,
                                         const ImpastoTensor* tensor);
void impasto_options_release(ImpastoOptions* options);

// Filters, which run a model on frames.
//
// If a function takes `fence` and it is null, the call blocks until its work is done. Otherwise the call
// returns at once with a new fence, which the caller must release. Do not touch the memory that was passed
// until that fence is done.

/// Creates a filter that runs `model` on `queue`. `options` may be null, which selects the defaults.
ImpastoStatus impasto_filter_create(const ImpastoModel* model, const ImpastoQueue* queue,
                                    const ImpastoOptions* options, ImpastoFilter** filter);
/// Sets a live option to a list of numbers, for the frames that follow.
ImpastoStatus impasto_filter_set(ImpastoFilter* filter, const char* name, const double* numbers,
                                 size_t count);
ImpastoStatus impasto_filter_set_text(ImpastoFilter* filter, const char* name, const char* text);
/// Replaces the model of the option "style", which must have been given when the filter was created.
ImpastoStatus impasto_filter_set_model(ImpastoFilter* filter, const char* name, const ImpastoModel* model);
/// Replaces a tensor of the option "set" or "channel" for the frames that follow. `tensor` is as for
/// `impasto_options_set_tensor`.
ImpastoStatus impasto_filter_set_tensor(ImpastoFilter* filter, const char* name, const ImpastoTensor* tensor);
/// Gets a one-line note on what was assumed or detected in the finished frames. `*text` is null if `index` is
/// past the last note. The text is valid until another frame starts or finishes.
ImpastoStatus impasto_filter_note(ImpastoFilter* filter, size_t index, const char** text);
/// Fills in `result` with the natural format and size of the result for `frame`. Its `planes` and `pitches`
/// are cleared, for the caller to set. A filter can also write a result of any other format or size.
ImpastoStatus impasto_filter_result_for(const ImpastoFilter* filter, const ImpastoFrame* frame,
                                        ImpastoFrame* result);
/// Plans for frames and results of these sizes and formats, so that the first one need not. Their planes may
/// be null. With `in_slices`, it also prepares what `impasto_filter_start` needs.
ImpastoStatus impasto_filter_prepare(ImpastoFilter* filter, const ImpastoFrame* frame,
                                     const ImpastoFrame* result, int in_slices);
/// Runs the model on `frame`, and writes the result to the planes of `result`.
ImpastoStatus impasto_filter_run(ImpastoFilter* filter, const ImpastoFrame* frame, const ImpastoFrame* result,
                                 ImpastoFence** fence);
/// Starts a frame that runs in time slices. Call `impasto_filter_advance` until it is done, and then
/// `impasto_filter_finish`. `frame` has been read once this call's fence is done.
ImpastoStatus impasto_filter_start(ImpastoFilter* filter, const ImpastoFrame* frame,
                                   const ImpastoFrame* result, ImpastoFence** fence);
/// Runs the started frame for about `milliseconds`. `*progress` is from 0 to 1, and is exactly 1 only when no
/// work is left.
ImpastoStatus impasto_filter_advance(ImpastoFilter* filter, double milliseconds, double* progress);
/// Does any work that is left of the started frame, and writes its `result`.
ImpastoStatus impasto_filter_finish(ImpastoFilter* filter, ImpastoFence** fence);
/// Clears the state that the filter keeps from earlier frames, such as a recurrent model's.
ImpastoStatus impasto_filter_reset(ImpastoFilter* filter);
void impasto_filter_release(ImpastoFilter* filter);

// Interpolators, which draw frames between the last two results of a slow model. `fence` works as it does for
// filters.

/// What a renderer knows of a frame. Both textures hold floats, and have the same size.
typedef struct {
  size_t size;
  const ImpastoFrame* motion;  ///< Each pixel's displacement since the previous frame, in red and green.
  const ImpastoFrame* depth;   ///< Each pixel's distance from the camera, in red. It may be null.
  /// The factors from the motion vectors to pixels, with x to the right and y down. The default is 1 for
  /// both.
  double motion_scale[2];
  /// The number of pixels, up to 64, by which a model's strokes extend past an object's outline.
  size_t halo;
} ImpastoGuides;

ImpastoStatus impasto_interpolator_create(const ImpastoQueue* queue, ImpastoInterpolator** interpolator);
/// Records the guides of a frame that the model starts on, `frames` frames after the last that was marked.
ImpastoStatus impasto_interpolator_mark_guides(ImpastoInterpolator* interpolator, const ImpastoGuides* guides,
                                               int frames, ImpastoFence** fence);
/// Records a frame that the model starts on, for a host without guides. The motion is then estimated.
ImpastoStatus impasto_interpolator_mark_frame(ImpastoInterpolator* interpolator, const ImpastoFrame* frame,
                                              ImpastoFence** fence);
/// Adds the model's result for the frame that was marked last.
ImpastoStatus impasto_interpolator_add(ImpastoInterpolator* interpolator, const ImpastoFrame* result,
                                       ImpastoFence** fence);
/// Draws the frame at `position`, where 0 is the result before the last, and 1 is the last.
ImpastoStatus impasto_interpolator_draw(ImpastoInterpolator* interpolator, double position,
                                        const ImpastoFrame* target, ImpastoFence** fence);
void impasto_interpolator_release(ImpastoInterpolator* interpolator);

// Sessions, which run a model on raw tensors.
//
// Inputs are matched by name. `outputs` must list all of the model's outputs, in the model's order. `fence`
// works as it does for filters.

/// Creates a session that runs `model` on `queue`. `options` may be null, and may hold only "precision",
/// "memory", "tile" and "no_fuse".
ImpastoStatus impasto_session_create(const ImpastoModel* model, const ImpastoQueue* queue,
                                     const ImpastoOptions* options, ImpastoSession** session);
/// Compiles a plan for the types and shapes of `inputs`, and fills in the names, types and shapes of
/// `outputs`. An input whose values determine shapes must be in host memory.
ImpastoStatus impasto_session_prepare(ImpastoSession* session, const ImpastoTensor* inputs,
                                      size_t input_count, ImpastoTensor* outputs, size_t output_count);
/// Runs the model, and writes to the caller's `outputs`. If any input or output is in device memory, all
/// outputs must be. If a value overflows fp16, the work fails and is not retried in fp32.
ImpastoStatus impasto_session_run(ImpastoSession* session, const ImpastoTensor* inputs, size_t input_count,
                                  const ImpastoTensor* outputs, size_t output_count, ImpastoFence** fence);
/// Gets a one-line note on the plan of the last `impasto_session_prepare`. `*text` is null if `index` is past
/// the last note.
ImpastoStatus impasto_session_note(const ImpastoSession* session, size_t index, const char** text);
void impasto_session_release(ImpastoSession* session);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
