from pathlib import Path

from setuptools import find_packages, setup

setup(
    name="monai-ext",
    version="0.1.0",
    description="Fast spatial transforms, truthful TensorBoard handlers and 3D classification for MONAI",
    long_description=(Path(__file__).parent / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    packages=find_packages(include=["monai_ext", "monai_ext.*"]),
    package_data={"monai_ext.viewer": ["static/*"], "monai_ext": ["py.typed"]},
    python_requires=">=3.11",
    install_requires=[
        "deflate>=0.9,<1",
        "monai>=1.6.2,<1.7",
        "nibabel>=5.5,<6",
        "numba>=0.68,<1",
        "numpy>=2.4,<3",
        "Pillow>=13,<14",
        "pydantic>=2.14,<3",
        "pytorch-ignite>=0.5.5,<0.6",
        "PyYAML>=6,<7",
        "rich>=15,<16",
        "safetensors>=0.8,<1",
        "scikit-learn>=1.9,<2",
        "scipy>=1.17,<2",
        "tensorboard>=2.22,<3",
        "torch>=2.13,<3",
        "typer>=0.29,<1",
    ],
    extras_require={
        "demo": ["nilearn>=0.14,<1"],
        "dev": ["build", "mypy", "playwright", "pytest", "pytest-cov", "ruff", "types-PyYAML"],
    },
    entry_points={
        "console_scripts": ["monai-ext = monai_ext.cli:main"],
        "tensorboard_plugins": ["monai_volumes = monai_ext.viewer._plugin:VolumesPlugin"],
    },
)
