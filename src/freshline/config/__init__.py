"""The configuration file, validated once into typed objects."""

from freshline.config.model import Config
from freshline.config.reader import FILE_NAME, load_config, parse_config

__all__ = ["FILE_NAME", "Config", "load_config", "parse_config"]
