"""Programs and jars, fetched on first use into the user's cache directory."""

from perennial.local.downloads.conda import conda_package
from perennial.local.downloads.jvm import java
from perennial.local.downloads.maven import maven_jars

__all__ = ["conda_package", "java", "maven_jars"]
