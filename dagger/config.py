"""Every setting, once. Keyword arguments, flags and TOML keys all come from these models."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator, model_validator

from dagger.errors import DaggerError, unknown
from dagger.naming import name_of

BUILT_IN_ENV = "dagger_envs:Drive-v0"
BUILT_IN_PANEL = ("timid", "reckless", "wary", "hesitant", "drowsy")
FREE = "free"  # marks a setting that may change when a run resumes, since it does not change what is learned

Count = Annotated[int, Field(gt=0)]
Whole = Annotated[int, Field(ge=0)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, le=1)]
Level = Annotated[float, Field(ge=0, allow_inf_nan=False)]


def setting(default: Any, meaning: str) -> Any:
    return Field(default, description=meaning)


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @classmethod
    def of(cls, **settings: Any) -> Self:
        """Validate, with one message for the first mistake. `None` asks for the default."""
        for name in settings.keys() - cls.model_fields.keys():
            raise unknown("setting", name, cls.model_fields)
        try:
            return cls(**{name: value for name, value in settings.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            name, reason = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
            raise DaggerError(f"{name} is {settings[name]!r}. {reason}.") from None


class Task(Settings):
    """What is driven, by whom, and how an episode is judged."""

    env: Any = setting(BUILT_IN_ENV, "a Gymnasium id, or module:callable")
    env_kwargs: dict[str, Any] = setting({}, "the env's keyword arguments")
    expert: Any = setting(
        None, "pid (the built-in env's default), mpc, module:name or an SB3 .zip; several are a panel"
    )
    expert_kwargs: dict[str, Any] | list[dict[str, Any]] = setting({}, "the expert's keyword arguments")
    num_envs: Count | None = setting(None, "envs stepped together in each worker")
    success: str | Callable[..., Any] | None = setting(None, "an info key or module:function, true on success")
    failure: str | Callable[..., Any] | None = setting(None, "an info key or module:function, true on failure")
    max_episode_steps: Count | None = setting(None, "ends episodes that would go on for longer")
    max_errors: Annotated[Whole, FREE] = setting(0, "env crashes and failed expert calls to go on after")
    checks: Annotated[bool, FREE] = setting(True, "stop on an expert that echoes actions or moves the env")
    seed: Whole = setting(0, "of everything random")

    @property
    def teacher(self) -> Any:
        if self.expert is None and not (isinstance(self.env, str) and self.env == BUILT_IN_ENV):
            raise DaggerError("This env needs an expert: pass expert=, or --expert module:name.")
        return "pid" if self.expert is None else self.expert


class Choosing(Task):
    """How a panel chooses among its teachers."""

    selector: Any = setting(None, "for a panel: lookahead, value, fixed, random, or module:Class of your own")
    selector_kwargs: dict[str, Any] = setting({}, "the selector's keyword arguments")
    horizon: Count | None = setting(None, "steps over which a teacher is scored (default: 4 s)")
    interval: Count | None = setting(None, "steps for which a choice of teacher holds (default: horizon / 8)")
    score: str | Callable[..., Any] | None = setting(None, "module:function that scores them, in place of the reward")
    auditions: Count | None = setting(None, "for the selector value: the steps that each teacher drives first")


class Trial(Choosing):
    """The settings of `evaluate`."""

    episodes: Count | None = setting(None, "how many (200 on the built-in env, else 20)")
    video: Path | None = setting(None, "a .mp4 or .gif file to hold the first episode")


class Scoring(Trial):
    """The flags of `dagger eval`."""

    guard: bool = setting(False, "also score the run guarded by its expert, or by --expert")
    expert_share: Share | None = setting(None, "of the steps, with --guard (default: 0.15)")


class Guarding(Task):
    """The settings of `guard`."""

    expert_share: Annotated[Share, Field(lt=1)] = setting(0.15, "of the steps that thresholds are set to hand over")
    signals: list[str] = setting([], "any of classifier, risk, doubt and novelty; by default all that the run has")
    thresholds: dict[str, float] = setting({}, "for signals whose threshold you set yourself")
    hold: Count = setting(1, "steps that the expert drives from each alarm on")
    round: int | None = setting(None, "whose policy is guarded; by default the best")
    episodes: Count | None = setting(None, "of each drive that sets the guard up")


class Learning(Task):
    """What `train` and `drive` share. Settings that default to `None` follow from the env: see `defaults.py`."""

    onset: Level | None = setting(None, "for hg and rewind: the seconds at the start of a take-over that are flagged")
    fit_onsets: bool = setting(True, "learn from those flagged steps too")
    lead: Amount | None = setting(None, "for rewind: the seconds before a failure at which the expert is called")
    stretch: Amount | None = setting(None, "for rewind: the seconds that the expert then drives")
    run_up: Level | None = setting(None, "for rewind: the seconds that are replayed before that")
    policy: Path | None = setting(None, "a run to start from: its best policy, and its data")
    demos: list[Path] = setting([], "runs whose labels are trained on too")
    rounds: Annotated[Count | None, FREE] = setting(None, "rounds of collecting and fitting, in all")
    labels_per_round: Count | None = setting(None, "expert labels that end a round")
    eval_episodes: Whole | None = setting(None, "validation episodes a round; with 0 the last policy is kept")
    patience: Whole | None = setting(None, "steps without reward that end a training episode; 0 for never")
    keep_info: list[str] = setting([], "info keys to keep in the dataset")
    keep_frames: Annotated[bool | None, FREE] = setting(None, "store the images of steps with no label too")

    learner: Any = setting(None, "mlp, cnn, or module:factory of your own network")
    size: Count | None = setting(None, "units in each of a member's two hidden layers")
    members: Count | None = setting(None, "of the ensemble")
    bootstrap: bool | None = setting(None, "fit each member on its own resample of the labels")
    dropout: Annotated[Level, Field(lt=1)] | None = setting(None, "the share of hidden units dropped; adds to doubt")
    steps: Count | None = setting(None, "gradient steps a round")
    batch: Count | None = setting(None, "rows a gradient step")
    rate: Amount | None = setting(None, "the learning rate at the start of each round")
    network_rate: Amount | None = setting(None, "the same for a network in front of the members")
    loss: Literal["huber", "mse", "l1"] = setting("huber", "for continuous actions: huber, mse or l1")
    anticipate: Whole | None = setting(None, "following labels that each is averaged with, against a hand's lag")
    lasso: Level | None = setting(None, "how hard the weights on the members' inputs are pulled to zero")
    refresh: Annotated[Level, Field(le=1)] | None = setting(
        None, "how far members go back to random weights each round"
    )
    mirror: bool = setting(True, "learn from mirrored rows too, where the env has mirror()")

    out: Annotated[Path | None, FREE] = setting(None, "the run's folder; naming it again resumes")
    device: Annotated[str, FREE] = setting("auto", "where networks run: auto, cpu, cuda, cuda:1")
    accept_changes: Annotated[bool, FREE] = setting(False, "resume although settings or source have changed")
    progress: Annotated[bool, FREE] = setting(True, "print a line a round")
    on_round: Annotated[str | Callable[..., Any] | None, FREE] = setting(
        None, "module:function, called with the run after each round; returning False stops"
    )

    @field_validator("policy", "demos", mode="before")
    @classmethod
    def _folders(cls, runs: Any, field: ValidationInfo) -> Any:
        def folder(run: Any) -> Any:
            path = getattr(run, "path", run)
            return Path(path).expanduser().resolve() if isinstance(path, str | Path) else path

        if field.field_name == "policy":
            return folder(runs)
        return list(map(folder, runs if isinstance(runs, list | tuple) else [runs]))

    @field_validator("keep_info", mode="before")
    @classmethod
    def _one_or_many(cls, keys: Any) -> Any:
        return [keys] if isinstance(keys, str) else keys


class Gating(Choosing):
    """The method, and the settings of its gate."""

    method: str = setting(
        "dagger", "dagger, bc, hg, rewind, oil, doubt, safe, lazy, thrifty, ensemble, dropout, dart, smile or searn"
    )
    gate: Any = setting(None, "module:Class of your own gate, in place of the method's")
    gate_kwargs: dict[str, Any] = setting({}, "your gate's keyword arguments")
    beta: float | list[float] | str | None = setting(
        None, "the expert's share of driving: p gives p^round, a list one share a round, linear:N a ramp"
    )
    thin: Share | None = setting(None, "of the steps on which the gate would ask, the share on which it does")
    caution: Annotated[Level, Field(le=1)] | None = setting(
        None, "for safe: from 0, the fewest queries (default), to 1, the fewest crashes"
    )
    top: Share | None = setting(None, "the share of steps that a gate takes for unsure or unsafe")
    threshold: Level | None = setting(None, "a fixed doubt, or chance of being unsafe, in place of that share")
    tolerance: Level | None = setting(None, "τ: the squared distance from the expert's action that is still safe")
    alpha: Share | None = setting(None, "for smile and searn: the weight that each round's policy takes")

    @property
    def teacher(self) -> Any:
        chooses = self.method == "oil" or self.selector is not None
        return list(BUILT_IN_PANEL) if self.expert is None and super().teacher and chooses else super().teacher

    @field_validator("beta", mode="before")
    @classmethod
    def _numbers_in_text(cls, beta: Any) -> Any:
        if not isinstance(beta, str) or not re.fullmatch(r"\[?[-\d., ]+]?", beta):
            return beta
        shares = [float(share) for share in beta.strip("[]").split(",")]
        return shares if "," in beta or "[" in beta else shares[0]


class Config(Learning, Gating):
    """The settings of `train`."""

    workers: Annotated[Count, FREE] = setting(1, "processes that collect")
    timeout: Annotated[Amount, FREE] = setting(300.0, "seconds without a step after which a worker has hung")


Cue = Literal["learner", "doubt", "rumble", "counts"]


class Driving(Learning):
    """The settings of `drive`."""

    expert: Any = setting(None, "a scripted driver to take the person's seat, such as simulated")
    num_envs: Literal[1] = setting(1, "one driver drives one env")
    method: Literal["hg", "rewind", "bc"] = setting("hg", "hg, rewind or bc")
    driver: str = setting("person", "a name or code, which each episode keeps")
    takeover: Literal["hold", "toggle", "move"] = setting("hold", "how to take over: hold, toggle or move")
    controls: list[str] = setting([], "what works each of the env's actions, as in: steer pedal")
    profile: Path | None = setting(None, "a device's profile, in place of the saved one")
    demonstration: Amount = setting(30.0, "seconds that you drive first, if there is no policy")
    minutes: Amount | None = setting(None, "of the driver's time, over all sittings, after which it ends")
    steps: Count | None = setting(None, "steps after which this sitting ends")
    routes: list[Whole] = setting([], "the episodes' seeds, in order")
    hard_routes: bool = setting(True, "without routes, prefer those that the policy fails, where the env is batched")
    cues: list[Cue] = setting(list(get_args(Cue)), "what is shown: any of learner, doubt, rumble and counts, or none")
    speed: Annotated[Amount, Field(le=100)] = setting(1.0, "of the env's time against the clock's")
    hz: Amount | None = setting(None, "the env's steps a second, if not its render_fps")
    window: bool = setting(True, "without one, a scripted driver's waits are counted but not sat through")
    fit_steps: Count | None = setting(None, "gradient steps a round")

    @classmethod
    def own(cls) -> set[str]:
        """The settings that may differ from one sitting of a run to the next."""
        return cls.model_fields.keys() - Learning.model_fields.keys() - {"method", "fit_steps"} | {"steps"}

    @property
    def training(self) -> Config:
        shared = {name: getattr(self, name) for name in Learning.model_fields}
        return Config.of(**shared | {"method": self.method, "steps": self.fit_steps})

    @field_validator("controls", "routes", "cues", mode="before")
    @classmethod
    def _listed(cls, values: Any, field: ValidationInfo) -> Any:
        """Commas may part them, and neither spaces nor letter case count."""
        listed = values if isinstance(values, list | tuple | range) else [values]
        parts = [part for value in listed for part in (value.lower().split(",") if isinstance(value, str) else [value])]
        parts = [
            str(part).replace(" ", "") if field.field_name == "controls" or isinstance(part, str) else part
            for part in parts
        ]
        return [] if parts == ["none"] else parts

    @model_validator(mode="before")
    @classmethod
    def _no_person_by_default(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"driver": name_of(given["expert"])} | given if "expert" in given else given

    @field_validator("driver", "takeover", "method", mode="before")
    @classmethod
    def _text(cls, value: Any, field: ValidationInfo) -> Any:
        return str(value) if field.field_name == "driver" else str(value).lower()


class Controls(Settings):
    """The flags of `dagger controls`."""

    profile: Path | None = setting(None, "a profile to try, in place of the saved one")
