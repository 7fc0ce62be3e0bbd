"""What follows the last layer. The task is the end of the class name under `architectures`."""

from tilesat.inputs.models.network import Network, NotBuiltInError, Weight

_GENERATING = ("", "ForCausalLM", "ForConditionalGeneration", "LMHeadModel")


def decoder_head(net: Network, task: str) -> None:
    hidden = net.config.hidden
    if task in _GENERATING:
        net.add(Weight("lm_head", hidden, net.split_width(net.config.size("vocab_size")), 1, is_head=True))
    elif task == "ForSequenceClassification":
        net.add(Weight("score", hidden, _labels(net), 1, is_head=True))
    elif task == "Model":
        net.note("the architecture is the bare model, so there is no output head")
    else:
        _token_head(net, task, classifier="score", answer_width=2)


def bert_head(net: Network, task: str) -> None:
    hidden = net.config.hidden
    pooled_outputs = {
        "Model": None,
        "ForSequenceClassification": ("classifier", _labels(net)),
        "ForMultipleChoice": ("classifier", 1),
        "ForNextSentencePrediction": ("cls.seq_relationship", 2),
        "ForPreTraining": ("cls.seq_relationship", 2),
    }
    if task in pooled_outputs:
        net.add(Weight("pooler.dense", hidden, hidden, 1, bias=True, per_sequence=True))
        if output := pooled_outputs[task]:
            net.add(Weight(output[0], hidden, output[1], 1, bias=True, per_sequence=True))
        net.note("the pooler sees one row a sequence; --head-rows sets the number of sequences")
    if task in ("", "ForMaskedLM", "LMHeadModel", "ForPreTraining"):
        vocabulary = net.split_width(net.config.size("vocab_size"))
        net.add(
            Weight("cls.predictions.transform.dense", hidden, hidden, 1, bias=True, is_head=True),
            Weight("cls.predictions.decoder", hidden, vocabulary, 1, bias=True, is_head=True),
        )
    elif task not in pooled_outputs:
        _token_head(net, task, classifier="classifier", answer_width=_labels(net))


def _token_head(net: Network, task: str, classifier: str, answer_width: int) -> None:
    outputs = {
        "ForTokenClassification": (classifier, _labels(net)),
        "ForQuestionAnswering": ("qa_outputs", answer_width),
    }
    if task not in outputs:
        raise NotBuiltInError(f"the output head of a ...{task} architecture is not known")
    name, width = outputs[task]
    net.add(Weight(name, net.config.hidden, width, 1, bias=True, is_head=True))


def _labels(net: Network) -> int:
    names = net.config.values.get("id2label")
    if isinstance(names, dict) and names:
        return len(names)
    return net.config.optional_size("num_labels") or 2
