"""`perennial doctor`. It changes nothing, apart from one object that it writes to the store and deletes."""

from perennial.cli.doctor.examination import doctor

__all__ = ["doctor"]
