using System;
using System.Buffers;
using System.Collections.Generic;
using System.Runtime.InteropServices;
using static Impasto.Native;

namespace Impasto
{
    /// <summary>
    /// Runs a model on frames. Running and setting allocate nothing on the managed heap. Use it from one thread at a time.
    /// </summary>
    public sealed unsafe class Filter : NativeObject
    {
        /// <summary>Pins the result of a frame that runs in slices.</summary>
        MemoryHandle slicedResult;

        public Filter(Model model, Device device, Options options = null)
        {
            using (var queue = new Queue(device))
            using (var defaults = new Options())
                Check(impasto_filter_create(model, queue, options ?? defaults, out handle));
        }

        /// <summary>What was assumed or detected in the finished frames.</summary>
        public IReadOnlyList<string> Notes
        {
            get
            {
                List<string> notes = Native.Notes((UIntPtr index, out IntPtr text) => impasto_filter_note(this, index, out text));
                GC.KeepAlive(this);
                return notes;
            }
        }

        /// <summary>Returns the natural size and format of the result. A filter can write any other too.</summary>
        public Frame ResultFor(Frame frame)
        {
            Check(impasto_filter_result_for(this, ref frame, out Frame result));
            return result;
        }

        /// <summary>Plans for these sizes and formats, so that the first frame need not.</summary>
        public void Prepare(Frame frame, Frame result, bool inSlices = false) =>
            Check(impasto_filter_prepare(this, ref frame, ref result, inSlices ? 1 : 0));

        /// <summary>Runs a frame whose planes are set, as are those of the result.</summary>
        public void Run(Frame frame, Frame result) => Check(impasto_filter_run(this, ref frame, ref result, IntPtr.Zero));

        public void Run(Frame frame, ReadOnlySpan<byte> pixels, Frame result, Span<byte> resultPixels)
        {
            fixed (byte* from = &MemoryMarshal.GetReference(pixels), to = &MemoryMarshal.GetReference(resultPixels))
                Run(frame.In(from, pixels.Length), result.In(to, resultPixels.Length));
        }

        /// <summary>
        /// Starts a frame that runs in slices. The frame has been read when this returns, and Finish writes the result.
        /// </summary>
        public void Start(Frame frame, Frame result)
        {
            Check(impasto_filter_start(this, ref frame, ref result, IntPtr.Zero));
            Unpin();
        }

        public void Start(Frame frame, ReadOnlySpan<byte> pixels, Frame result, Memory<byte> resultPixels)
        {
            MemoryHandle pin = resultPixels.Pin();
            try
            {
                fixed (byte* from = &MemoryMarshal.GetReference(pixels))
                    Start(frame.In(from, pixels.Length), result.In((byte*)pin.Pointer, resultPixels.Length));
            }
            catch
            {
                pin.Dispose();
                throw;
            }
            slicedResult = pin;
        }

        /// <summary>Runs the started frame for about this long, and returns whether its work is done.</summary>
        public bool Advance(double milliseconds)
        {
            Check(impasto_filter_advance(this, milliseconds, out double progress));
            return progress == 1;
        }

        /// <summary>Does any work that is left of the started frame, and writes its result.</summary>
        public void Finish()
        {
            Check(impasto_filter_finish(this, IntPtr.Zero));
            Unpin();
        }

        /// <summary>Changes a live option for the frames that follow.</summary>
        public void Set(string name, double number) => Check(impasto_filter_set(this, name, &number, (UIntPtr)1));

        public void Set(string name, ReadOnlySpan<double> numbers)
        {
            fixed (double* first = &MemoryMarshal.GetReference(numbers))
                Check(impasto_filter_set(this, name, first, (UIntPtr)numbers.Length));
        }

        public void Set(string name, Model model) => Check(impasto_filter_set_model(this, name, model));

        public void Set(string name, Tensor tensor)
        {
            using (PinnedTensor pinned = tensor.Pin())
            {
                TensorDescription description = pinned.Description;
                Check(impasto_filter_set_tensor(this, name, &description));
            }
        }

        /// <summary>Clears what the filter keeps from earlier frames.</summary>
        public void Reset() => Check(impasto_filter_reset(this));

        void Unpin()
        {
            slicedResult.Dispose();
            slicedResult = default(MemoryHandle);
        }

        protected override bool ReleaseHandle()
        {
            impasto_filter_release(handle);
            Unpin();
            return true;
        }
    }
}
