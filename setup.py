from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="monai-ext",
    version="0.2.0",
    description="Fast training pipelines, truthful TensorBoard handlers, and 3D classification and segmentation",
    long_description=(Path(__file__).parent / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    packages=find_packages(include=["monai_ext", "monai_ext.*"]),
    package_data={
        "monai_ext": ["py.typed"],
        "monai_ext._monai": ["tested.json"],
        "monai_ext.classification.evaluation": ["*.jinja"],
        "monai_ext.classification.multilabel": ["*.jinja"],
        "monai_ext.classification.regression": ["*.jinja"],
        "monai_ext.jobs": ["*.jinja", "*.js"],
        "monai_ext.segmentation.evaluation": ["*.jinja"],
        "monai_ext.viewer": ["static/*"],
    },
    python_requires=">=3.10",
    install_requires=[
        "contourpy>=1.2",
        "deflate>=0.7",
        "filelock>=3.16.1",
        "fire>=0.7",
        "google-crc32c>=1.6",
        "isal>=1.7",
        "Jinja2>=3.1.4",
        "joblib>=1.4",
        "llvmlite>=0.44",
        "MarkupSafe>=2.1.5",
        "matplotlib>=3.9.2",
        "monai>=1.4",
        "nibabel>=5.2.1",
        "numba>=0.61",  # Before, it could pick the wrong compiled loop for a long tuple of arrays.
        "numpy>=1.26.4",
        "openpyxl>=3.1.5",
        "packaging>=24",
        "Pillow>=10.4",
        "platformdirs>=4.2",
        "psutil>=5.9.5",
        "pydantic>=2.7",
        "pydicom>=2.4.4",
        "pytorch-ignite>=0.4.11",
        "PyYAML>=6.0.2",
        "rich>=13.9.4",
        "safetensors>=0.4.5",
        "scikit-learn>=1.5.2",
        "scipy>=1.13.1",
        "SimpleITK>=2.4",
        "tensorboard>=2.18",
        "torch>=2.6",  # For get_total_norm.
        "typer>=0.19.2",  # For Literal choices.
        "Werkzeug>=3.0.6",
    ],
    extras_require={
        "bench": ["batchgeneratorsv2>=0.3.6", "nilearn>=0.11.1", "playwright", "torchio>=1.2"],
        "demo": ["nilearn>=0.11.1"],
        "dev": [
            *("build", "highdicom", "ipykernel", "lightning>=2.4", "mypy", "nbclient", "pandas", "playwright"),
            *("pypdfium2", "pytest", "pytest-cov", "pytest-xdist", "ruff", "scikit-image", "types-PyYAML"),
        ],
        "docs": ["furo", "lightning>=2.4", "myst-parser>=5", "nilearn>=0.11.1", "Sphinx>=9"],
        "lightning": ["lightning>=2.4"],
        # Telemetry of 2025 ignores our opt-out, and 2026.5.1 is the one that is tested.
        "openvino": ["openvino>=2026.5", "openvino-telemetry>=2026.5.1"],
    },
    entry_points={
        "console_scripts": ["monai-ext = monai_ext.cli:main"],
        "tensorboard_plugins": ["monai_volumes = monai_ext.viewer.plugin:VolumesPlugin"],
    },
)
