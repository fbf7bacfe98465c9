using System;
using System.Runtime.InteropServices;
using static Impasto.Native;

namespace Impasto
{
    /// <summary>A network and its weights. Threads may share it.</summary>
    public sealed class Model : NativeObject
    {
        /// <summary>Loads a model's file, or a bundled model such as "upscale2x".</summary>
        public Model(string path) => Check(impasto_model_load(path, out handle));

        /// <summary>Loads a model from a file's contents.</summary>
        public Model(ReadOnlySpan<byte> bytes) =>
            Check(impasto_model_from_bytes(ref MemoryMarshal.GetReference(bytes), (UIntPtr)bytes.Length, out handle));

        /// <summary>The graph's inputs, with -1 for each dynamic dimension.</summary>
        public TensorInfo[] Inputs
        {
            get
            {
                Check(impasto_model_count(this, out UIntPtr count, out UIntPtr outputCount));
                var inputs = new TensorInfo[(int)count];
                for (int i = 0; i < inputs.Length; ++i)
                {
                    Check(impasto_model_input(this, (UIntPtr)i, out TensorDescription input));
                    inputs[i] = input.ToInfo();
                }
                GC.KeepAlive(this);
                return inputs;
            }
        }

        protected override bool ReleaseHandle()
        {
            impasto_model_release(handle);
            return true;
        }
    }
}
