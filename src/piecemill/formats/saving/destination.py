"""Checks that saving into a folder will give all of its readers the new tokenizer."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path

import msgspec

from piecemill.formats import files, tokenizer_config
from piecemill.formats.saving import class_choice
from piecemill.formats.saving.other_vocabularies import disagreements, vocabulary_files
from piecemill.formats.sources import read_path
from piecemill.spec import Spec
from piecemill.spec.vocabulary import Vocabulary


class Destination:
    """A folder, which need not exist, compared with the spec that is to be saved into it."""

    def __init__(self, folder: Path, spec: Spec) -> None:
        self.folder, self.spec = folder, spec

    @cached_property
    def _folder_spec(self) -> Spec | None:
        return _read(self.folder)

    @cached_property
    def _present(self) -> Spec | None:
        """The tokenizer that is there now. If the folder is refused, its file is read alone."""
        return self._folder_spec or _read(self.folder / files.JSON)

    @cached_property
    def has_same_pipeline(self) -> bool:
        """Whether the folder's current tokenizer has the same steps as the spec."""
        return self._folder_spec is not None and _pipeline(self._folder_spec) == _pipeline(
            self.spec
        )

    @cached_property
    def has_same_vocabulary(self) -> bool:
        """Whether the folder's model has the spec's tokens, apart from added ones."""
        there, own = self._present, self.spec.model.vocab
        return there is not None and there.model.vocab.tokens() == own.tokens()

    @cached_property
    def vocabulary_files(self) -> list[Path]:
        """The vocabulary files that are there, apart from `tokenizer.json`."""
        return vocabulary_files(self.folder)

    @cached_property
    def model_type(self) -> str:
        """The model type in `config.json`, or "". That file may belong to an unrelated program."""
        try:
            return str(
                tokenizer_config.read_json_object(self.folder / files.MODEL_CONFIG).get(
                    "model_type"
                )
                or ""
            )
        except ValueError:
            return ""

    def check(self) -> None:
        """Raise ValueError if some reader of the folder would not get the spec after a save."""
        self._check_files(self.vocabulary_files)
        if name := class_choice.overruling(self.spec, self.model_type):
            raise _refusal(
                self.folder,
                f"its config.json has the model type {self.model_type!r}, for which transformers 5 "
                f"replaces the saved rules with those of {name}, and would give other ids. Save "
                "into a folder without that config.json",
            )
        self._check_sentence_modules()

    def check_for_lone_file(self) -> None:
        """Like `check`, for a save that writes only `tokenizer.json` and leaves the settings."""
        if not self.model_type and not (self.folder / files.CONFIG).exists():
            # This may be an ordinary working folder, so check only the files that agree with the
            # tokenizer.json being replaced.
            if (paths := self.vocabulary_files) and (old := _read(self.folder / files.JSON)):
                unrelated = dict(disagreements(old, paths, is_unchanged=False))
                self._check_files([path for path in paths if path not in unrelated])
            return
        self.check()
        if (not self.has_same_vocabulary or self._changes_steps()) and self._settings_overrule():
            raise _refusal(
                self.folder,
                "its settings were made for another tokenizer, and would change this one's "
                "ids. Give the folder's name instead of the file's, to save the settings too",
            )

    def _changes_steps(self) -> bool:
        """Whether the spec's steps are neither the folder's nor those of the file it replaces."""
        old = None if self.has_same_pipeline else _read(self.folder / files.JSON)
        return old is not None and _pipeline(old) != _pipeline(self.spec)

    def _settings_overrule(self) -> bool:
        settings = tokenizer_config.read_json_object(self.folder / files.CONFIG)
        if settings.get("fast_tokenizer_files") or settings.get("auto_map"):
            return True
        ours = Vocabulary(self.spec)
        listed = (
            tokenizer_config.setting(settings, "added_tokens_decoder", dict[str, dict[str, object]])
            or {}
        )
        if any(str(ours.id(str(token.get("content")))) != id for id, token in listed.items()):
            return True
        if any(ours.id(text) is None for text in tokenizer_config.stated_names(settings).values()):
            return True
        name = str(settings.get("tokenizer_class") or "")
        if name in (class_choice.GENERIC, "TokenizersBackend") or not (name or self.model_type):
            return False
        return not self.suits_class(name)

    def suits_class(self, name: str) -> bool:
        """Whether the folder's class, or if `name` is empty its model type's, can run the spec."""
        return self.has_same_pipeline and class_choice.can_stay(name, self.model_type, self.spec)

    def _check_files(self, paths: list[Path]) -> None:
        if paths and (stale := dict(disagreements(self.spec, paths, self.has_same_vocabulary))):
            raise _stale(self.folder, stale)

    def _check_sentence_modules(self) -> None:
        """sentence-transformers reads the tokenizer from the folder of its first module."""
        try:
            modules = msgspec.json.decode(files.read_bytes(self.folder / "modules.json"))
            inner = self.folder / modules[0]["path"]
        except (OSError, ValueError, LookupError, TypeError, msgspec.MsgspecError):
            return
        if inner == self.folder or (there := _read(inner)) is None:
            return
        same_ids = Vocabulary(there).ids == Vocabulary(self.spec).ids
        if not same_ids or _pipeline(there) != _pipeline(self.spec):
            raise _refusal(
                self.folder,
                f"its modules.json has sentence-transformers read another tokenizer, from {inner}. "
                "Save into that folder",
            )


def check_takes_new_vocabulary(folder: Path) -> None:
    """Refuse a folder that has other vocabulary files. Call this before a long training run."""
    if paths := vocabulary_files(folder):
        raise _stale(folder, dict.fromkeys(paths, "it holds the old vocabulary"))


def _stale(folder: Path, reasons: dict[Path, str]) -> ValueError:
    listed = " and ".join(f"{path.name} ({reason})" for path, reason in reasons.items())
    return _refusal(
        folder,
        f"some programs would go on taking other ids from {listed}. Save into another folder, "
        f"or first move {'these files' if len(reasons) > 1 else 'this file'} away",
    )


def _refusal(folder: Path, cause: str) -> ValueError:
    return ValueError(f"cannot save into {folder}: {cause}")


def _read(path: Path) -> Spec | None:
    try:
        return read_path(path)
    except (ValueError, OSError):
        return None


def _pipeline(spec: Spec) -> tuple[object, ...]:
    return (
        type(spec.model),
        spec.normalizers,
        spec.pre_tokenizers,
        spec.post_processor,
        spec.decoders,
    )
