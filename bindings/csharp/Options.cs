using System;
using static Impasto.Native;

namespace Impasto
{
    /// <summary>Options by the names in docs/options.md. Each setter returns this object.</summary>
    public sealed unsafe class Options : NativeObject
    {
        public Options() => Check(impasto_options_create(out handle));

        public Options Set(string name, bool isOn) => Set(name, isOn ? 1.0 : 0.0);

        public Options Set(string name, params double[] numbers) =>
            Checked(impasto_options_set_numbers(this, name, numbers, (UIntPtr)numbers.Length));

        /// <summary>Takes text as the command line spells it, such as "fp16" or "0..255".</summary>
        public Options Set(string name, string text) => Checked(impasto_options_set_text(this, name, text));

        /// <summary>Gives a model to "blend", "style" or "then".</summary>
        public Options Set(string name, Model model) => Checked(impasto_options_set_model(this, name, model));

        /// <summary>Copies a tensor into "set" or "channel". Its own name is the input's, or the channel's number.</summary>
        public Options Set(string name, Tensor tensor)
        {
            using (PinnedTensor pinned = tensor.Pin())
            {
                TensorDescription description = pinned.Description;
                return Checked(impasto_options_set_tensor(this, name, &description));
            }
        }

        Options Checked(int status)
        {
            Check(status);
            return this;
        }

        protected override bool ReleaseHandle()
        {
            impasto_options_release(handle);
            return true;
        }
    }
}
