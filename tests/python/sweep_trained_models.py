"""Trained models on real text, photographs and speech. `make test-models` runs it.

Each engine must be within the bounds, and must also give the answer that a person would. The
weights come from the Hugging Face Hub, the photographs from scikit-image, and the speech, read by
a LibriVox volunteer, from Debian's pocketsphinx-testdata.
"""

import functools
import re
import wave
from pathlib import Path

import numpy as np
import skimage.data
import torch
import transformers
from torch.nn import functional
from transformer_cases import CASES
from whole_models import Reference

RECORDINGS = Path("/usr/share/pocketsphinx/test/data/librivox")


class Trained:
    """A model with its own tokenizer or processor, and an engine once there are inputs."""

    def __init__(self, name, backend):
        self.model, self.backend = CASES[name].trained(), backend
        self.config = self.model.model.config
        self.repository = CASES[name].repository

    @functools.cached_property
    def tokenizer(self):
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.repository)
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        return tokenizer

    def encode(self, texts, length=24):
        batch = self.tokenizer(texts, padding="max_length", max_length=length, return_tensors="pt")
        return dict(batch)

    def look(self, photographs, **options):
        processor = transformers.AutoImageProcessor.from_pretrained(self.repository)
        return dict(processor(photographs, return_tensors="pt", **options))

    def check(self, examples, inputs, **options):
        """Compiles for the examples, and gives the engine's result for the inputs."""
        reference = Reference(self.model, (examples,), (inputs,))
        self.engine = reference.compile(self.backend, **options)
        return reference.check(self.backend, self.engine)[0]

    def generate(self, examples, inputs, key, steps):
        """Greedy decoding: one engine for every length of the input that grows."""
        ids = inputs[key]
        longest = ids.shape[1] + steps
        self.check(examples, inputs, shapes={f"named.{key}": (1, (ids.shape[1], longest))})
        while ids.shape[1] < longest and ids[0, -1] != self.config.eos_token_id:
            logits = self.backend.run(self.engine, inputs | {key: ids}).logits
            ids = torch.cat([ids, logits[:, -1:].argmax(-1)], 1)
        final = Reference(self.model, (examples,), (inputs | {key: ids},))
        final.check(self.backend, self.engine)
        return self.tokenizer.decode(ids[0], skip_special_tokens=True).strip()


def test_bert_fills_in_words(backend):
    bert = Trained("bert", backend)
    examples = bert.encode(["One [MASK].", "The quick brown [MASK] jumps over the lazy dog."])
    inputs = bert.encode(["The capital of France is [MASK].", "North, south, east and [MASK]."])
    logits = bert.check(examples, inputs).logits
    words = logits[inputs["input_ids"] == bert.tokenizer.mask_token_id].argmax(-1)
    assert bert.tokenizer.convert_ids_to_tokens(words) == ["paris", "west"]


def test_minilm_pairs_sentences_by_meaning(backend):
    minilm = Trained("minilm", backend)
    sentences = [
        "A man is playing a guitar.",
        "Share prices fell sharply on Monday.",
        "Someone makes music on a stringed instrument.",
        "The stock market had a bad start to the week.",
    ]
    examples = minilm.encode(["Yes.", "No, thank you.", "It rains.", "Where is the station?"])
    vectors = minilm.check(examples, minilm.encode(sentences))
    assert (vectors @ vectors.T).fill_diagonal_(-1).argmax(1).tolist() == [2, 3, 0, 1]


def test_distilgpt2_continues_a_list(backend):
    gpt = Trained("distilgpt2", backend)
    inputs = {
        "input_ids": gpt.tokenizer("Monday, Tuesday, Wednesday,", return_tensors="pt").input_ids
    }
    text = gpt.generate({"input_ids": inputs["input_ids"] + 1000}, inputs, "input_ids", 3)
    assert text == "Monday, Tuesday, Wednesday, Thursday, Friday"


def test_t5_translates(backend):
    t5 = Trained("t5", backend)
    start = {"decoder_input_ids": torch.tensor([[t5.config.decoder_start_token_id]])}
    examples = t5.encode(["summarize: Nothing happened."]) | start
    inputs = t5.encode(["translate English to German: The house is wonderful."]) | start
    assert t5.generate(examples, inputs, "decoder_input_ids", 12) == "Das Haus ist wunderbar."


def test_vit_names_photographs(backend):
    vit = Trained("vit", backend)
    examples = vit.look([skimage.data.astronaut(), skimage.data.rocket()])
    logits = vit.check(examples, vit.look([skimage.data.chelsea(), skimage.data.coffee()])).logits
    cat, coffee = (vit.config.id2label[index] for index in logits.argmax(1).tolist())
    assert "cat" in cat
    assert coffee == "espresso"


def test_dinov2_finds_the_other_view_of_a_scene(backend):
    dino = Trained("dinov2", backend)
    left, right, _ = skimage.data.stereo_motorcycle()
    examples = dino.look([skimage.data.astronaut(), skimage.data.rocket(), skimage.data.coffee()])
    features = dino.check(examples, dino.look([left, skimage.data.chelsea(), right])).pooler_output
    cat, other_view = functional.cosine_similarity(features[:1], features[1:]).tolist()
    assert cat < 0.3 < 0.8 < other_view


def test_detr_finds_objects(backend):
    detr = Trained("detr", backend)
    sizes = {"size": {"shortest_edge": 320, "longest_edge": 480}}
    sizes["pad_size"] = {"height": 320, "width": 480}
    examples = detr.look([skimage.data.rocket(), skimage.data.coffee()], **sizes)
    inputs = detr.look([skimage.data.chelsea(), skimage.data.astronaut()], **sizes)
    scores, labels = detr.check(examples, inputs).logits.softmax(-1)[..., :-1].max(-1)
    best = labels.gather(1, scores.argmax(1, keepdim=True)).flatten().tolist()
    assert [detr.config.id2label[label] for label in best] == ["cat", "person"]


def test_whisper_transcribes(backend):
    whisper = Trained("whisper", backend)
    extractor = transformers.AutoFeatureExtractor.from_pretrained(whisper.repository)
    prompt = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    start = {"decoder_input_ids": torch.tensor([whisper.tokenizer.convert_tokens_to_ids(prompt)])}

    def hear(number):
        with wave.open(
            str(RECORDINGS / f"sense_and_sensibility_01_austen_64kb-{number}.wav")
        ) as file:
            samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
            return dict(extractor(samples, sampling_rate=file.getframerate(), return_tensors="pt"))

    text = whisper.generate(hear("0880") | start, hear("0930") | start, "decoder_input_ids", 16)
    assert re.sub("[.,]", "", text.lower()) == "he might even have been made amiable himself"
