// The functions of impasto.h that this binding calls.
using System;
using System.Collections.Generic;
using System.Runtime.InteropServices;

namespace Impasto
{
    /// <summary>A problem with a file, a model, a frame, an option or the device.</summary>
    public sealed class ImpastoException : Exception
    {
        public ImpastoException(string message) : base(message) { }
    }

    /// <summary>An object of the C library. It keeps alive those that it was made from, so they may be disposed of in any order.</summary>
    public abstract class NativeObject : SafeHandle
    {
        internal NativeObject() : base(IntPtr.Zero, ownsHandle: true) { }

        public override bool IsInvalid => handle == IntPtr.Zero;
    }

    internal static unsafe class Native
    {
        const string Library = "impasto_c";
        const UnmanagedType Utf8 = UnmanagedType.LPUTF8Str;

        internal static void Check(int status)
        {
            if (status != 0) throw new ImpastoException(Text(impasto_last_error()));
        }

        internal static string Text(IntPtr utf8) => Marshal.PtrToStringUTF8(utf8);

        internal delegate int NoteGetter(UIntPtr index, out IntPtr text);

        internal static List<string> Notes(NoteGetter get)
        {
            var notes = new List<string>();
            while (true)
            {
                Check(get((UIntPtr)notes.Count, out IntPtr text));
                if (text == IntPtr.Zero) return notes;
                notes.Add(Text(text));
            }
        }

        [DllImport(Library)] static extern IntPtr impasto_last_error();
        [DllImport(Library)] internal static extern int impasto_frame_measure(ref Frame frame, UIntPtr* offsets, out UIntPtr bytes);

        [DllImport(Library)] internal static extern int impasto_device_open([MarshalAs(Utf8)] string name, int threads, out IntPtr device);
        [DllImport(Library)] internal static extern IntPtr impasto_device_note(Device device);
        [DllImport(Library)] internal static extern void impasto_device_release(IntPtr device);
        [DllImport(Library)] internal static extern int impasto_queue_create(Device device, out IntPtr queue);
        [DllImport(Library)] internal static extern void impasto_queue_release(IntPtr queue);

        [DllImport(Library)] internal static extern int impasto_model_load([MarshalAs(Utf8)] string path, out IntPtr model);
        [DllImport(Library)] internal static extern int impasto_model_from_bytes(ref byte bytes, UIntPtr size, out IntPtr model);
        [DllImport(Library)] internal static extern int impasto_model_count(Model model, out UIntPtr inputs, out UIntPtr outputs);
        [DllImport(Library)] internal static extern int impasto_model_input(Model model, UIntPtr index, out TensorDescription input);
        [DllImport(Library)] internal static extern void impasto_model_release(IntPtr model);

        [DllImport(Library)] internal static extern int impasto_options_create(out IntPtr options);
        [DllImport(Library)] internal static extern int impasto_options_set_numbers(Options options, [MarshalAs(Utf8)] string name, double[] numbers, UIntPtr count);
        [DllImport(Library)] internal static extern int impasto_options_set_text(Options options, [MarshalAs(Utf8)] string name, [MarshalAs(Utf8)] string text);
        [DllImport(Library)] internal static extern int impasto_options_set_model(Options options, [MarshalAs(Utf8)] string name, Model model);
        [DllImport(Library)] internal static extern int impasto_options_set_tensor(Options options, [MarshalAs(Utf8)] string name, TensorDescription* tensor);
        [DllImport(Library)] internal static extern void impasto_options_release(IntPtr options);

        [DllImport(Library)] internal static extern int impasto_filter_create(Model model, Queue queue, Options options, out IntPtr filter);
        [DllImport(Library)] internal static extern int impasto_filter_set(Filter filter, [MarshalAs(Utf8)] string name, double* numbers, UIntPtr count);
        [DllImport(Library)] internal static extern int impasto_filter_set_model(Filter filter, [MarshalAs(Utf8)] string name, Model model);
        [DllImport(Library)] internal static extern int impasto_filter_set_tensor(Filter filter, [MarshalAs(Utf8)] string name, TensorDescription* tensor);
        [DllImport(Library)] internal static extern int impasto_filter_note(Filter filter, UIntPtr index, out IntPtr text);
        [DllImport(Library)] internal static extern int impasto_filter_result_for(Filter filter, ref Frame frame, out Frame result);
        [DllImport(Library)] internal static extern int impasto_filter_prepare(Filter filter, ref Frame frame, ref Frame result, int inSlices);
        [DllImport(Library)] internal static extern int impasto_filter_run(Filter filter, ref Frame frame, ref Frame result, IntPtr fence);
        [DllImport(Library)] internal static extern int impasto_filter_start(Filter filter, ref Frame frame, ref Frame result, IntPtr fence);
        [DllImport(Library)] internal static extern int impasto_filter_advance(Filter filter, double milliseconds, out double progress);
        [DllImport(Library)] internal static extern int impasto_filter_finish(Filter filter, IntPtr fence);
        [DllImport(Library)] internal static extern int impasto_filter_reset(Filter filter);
        [DllImport(Library)] internal static extern void impasto_filter_release(IntPtr filter);

        [DllImport(Library)] internal static extern int impasto_session_create(Model model, Queue queue, Options options, out IntPtr session);
        [DllImport(Library)] internal static extern int impasto_session_prepare(Session session, TensorDescription* inputs, UIntPtr inputCount, TensorDescription* outputs, UIntPtr outputCount);
        [DllImport(Library)] internal static extern int impasto_session_run(Session session, TensorDescription* inputs, UIntPtr inputCount, TensorDescription* outputs, UIntPtr outputCount, IntPtr fence);
        [DllImport(Library)] internal static extern int impasto_session_note(Session session, UIntPtr index, out IntPtr text);
        [DllImport(Library)] internal static extern void impasto_session_release(IntPtr session);
    }
}
