"""Settings, read from KST_TUTOR_* environment variables."""

from typing import Literal

from pydantic import Field, FilePath, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from kst_core.durations import DAY
from kst_core.errors import TutorError

ENV_PREFIX = "KST_TUTOR_"
PREFIX_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=ENV_PREFIX, env_ignore_empty=True, frozen=True)

    kafka: str = "127.0.0.1:9092"
    redis: SecretStr = SecretStr("redis://127.0.0.1:6379/0")  # the URL may hold a password
    prefix: str = Field("tutor", pattern=PREFIX_PATTERN)
    partitions: int = Field(12, ge=1, le=10_000)
    http: str = Field("127.0.0.1:6066", pattern=r"^.+:\d{1,5}$")
    token: SecretStr | None = None
    refit_interval: float = Field(3600, gt=0)
    erase_within: float = Field(30, gt=0, le=36_500)  # days

    session_timeout: float = Field(10, ge=1)
    http_timeout: float = Field(8, gt=0)  # under the 10 s after which many clients give up
    stall_timeout: float = Field(60, gt=0)

    kafka_security: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None = None
    kafka_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    kafka_username: str | None = None
    kafka_password: SecretStr | None = None
    kafka_ca_file: FilePath | None = None
    kafka_cert_file: FilePath | None = None
    kafka_key_file: FilePath | None = None

    @property
    def erase_seconds(self) -> float:
        return self.erase_within * DAY

    @property
    def http_address(self) -> tuple[str, int]:
        host, _, port = self.http.rpartition(":")
        return host.strip("[]"), int(port)


def load_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problems = (f"{ENV_PREFIX}{str(p['loc'][0]).upper()}: {p['msg']}" for p in error.errors())
        raise TutorError("; ".join(problems)) from None
