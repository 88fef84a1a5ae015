"""Tableau Server and Tableau Cloud, through tableauserverclient."""

from freshline.errors import import_extra

import_extra("tableauserverclient", "tableau")
import_extra("jwt", "tableau")
