using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.InteropServices;
using static Impasto.Native;

namespace Impasto
{
    /// <summary>Runs a model on raw tensors, which are matched by name. Use it from one thread at a time.</summary>
    public sealed unsafe class Session : NativeObject
    {
        readonly int inputCount;
        /// <summary>These two hold the inputs of a call, and then its outputs.</summary>
        readonly TensorDescription[] descriptions;
        readonly GCHandle[] pins;

        /// <param name="options">It may hold only "precision", "memory", "tile" and "no_fuse".</param>
        public Session(Model model, Device device, Options options = null)
        {
            Check(impasto_model_count(model, out UIntPtr inputs, out UIntPtr outputs));
            inputCount = (int)inputs;
            descriptions = new TensorDescription[inputCount + (int)outputs];
            pins = new GCHandle[descriptions.Length];
            using (var queue = new Queue(device))
            using (var defaults = new Options())
                Check(impasto_session_create(model, queue, options ?? defaults, out handle));
        }

        int OutputCount => descriptions.Length - inputCount;

        /// <summary>What is worth knowing of the last plan.</summary>
        public IReadOnlyList<string> Notes
        {
            get
            {
                List<string> notes = Native.Notes((UIntPtr index, out IntPtr text) => impasto_session_note(this, index, out text));
                GC.KeepAlive(this);
                return notes;
            }
        }

        /// <summary>Plans for these inputs, and returns new tensors for the outputs.</summary>
        public Tensor[] Prepare(params Tensor[] inputs)
        {
            try
            {
                Pin(inputs, 0, inputCount, "inputs");
                fixed (TensorDescription* all = descriptions)
                    Check(impasto_session_prepare(this, all, (UIntPtr)inputs.Length, all + inputCount, (UIntPtr)OutputCount));
                return descriptions.Skip(inputCount).Select(output => output.ToInfo())
                    .Select(info => new Tensor(info.Name, info.Type, info.Shape.ToArray())).ToArray();
            }
            finally
            {
                Unpin();
            }
        }

        /// <summary>Writes to the tensors that Prepare gave. It allocates nothing on the managed heap.</summary>
        public void Run(Tensor[] inputs, Tensor[] outputs)
        {
            try
            {
                Pin(inputs, 0, inputCount, "inputs");
                Pin(outputs, inputCount, OutputCount, "outputs");
                fixed (TensorDescription* all = descriptions)
                    Check(impasto_session_run(this, all, (UIntPtr)inputs.Length, all + inputCount, (UIntPtr)outputs.Length, IntPtr.Zero));
            }
            finally
            {
                Unpin();
            }
        }

        void Pin(Tensor[] tensors, int first, int limit, string kind)
        {
            if (tensors.Length > limit) throw new ArgumentException($"the model has {limit} {kind}, not {tensors.Length}");
            for (int i = 0; i < tensors.Length; ++i)
            {
                PinnedTensor pinned = tensors[i].Pin();
                pins[first + i] = pinned.Handle;
                descriptions[first + i] = pinned.Description;
            }
        }

        void Unpin()
        {
            for (int i = 0; i < pins.Length; ++i)
            {
                if (pins[i].IsAllocated) pins[i].Free();
            }
        }

        protected override bool ReleaseHandle()
        {
            impasto_session_release(handle);
            return true;
        }
    }
}
